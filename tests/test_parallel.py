import math
import os
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from protodyn import ProtodynError
from protodyn.numerics.parallel import cores, map_tasks, report


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("PROTODYN_THREADS", "2")


def test_results_keep_the_order_of_the_tasks_when_they_finish_in_another():
    second_done = threading.Event()

    def task(number):
        assert second_done.wait(30) if number == 0 else not second_done.set()
        return number

    assert map_tasks(task, [0, 1]) == [0, 1]


def test_tasks_may_map_tasks_of_their_own():
    assert map_tasks(lambda x: map_tasks(abs, [x, -x]), [1, 2, 3]) == [[1, 1], [2, 2], [3, 3]]


def test_an_interrupt_stops_the_running_task_and_cancels_the_waiting_ones():
    running, stopped, started = threading.Event(), [], []

    def task(number):
        started.append(number)
        if number == 0:
            running.wait(30)
            raise KeyboardInterrupt
        try:
            for _ in range(3000):
                running.set()
                report(0.5)
                threading.Event().wait(0.01)
        except CancelledError:
            stopped.append(number)
            raise

    with ThreadPoolExecutor(2) as pool, pytest.raises(KeyboardInterrupt):
        map_tasks(task, range(50), executor=pool)
    assert 1 in stopped
    assert len(started) < 50


def test_processes_need_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os\n"
        "from protodyn.numerics.parallel import map_tasks\n"
        "print(os.getpid() in map_tasks(lambda _: os.getpid(), range(4), processes=True))\n"
    )
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=os.environ, check=True
    )
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_a_failure_reaches_the_caller():
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        map_tasks(math.sqrt, [1, -1, 4])


def test_what_is_not_an_executor_or_a_count_of_threads_is_refused(monkeypatch):
    with pytest.raises(ProtodynError, match=r"get_executor\(\)"):
        map_tasks(abs, [1], executor="tcp://127.0.0.1:1")
    monkeypatch.setenv("PROTODYN_THREADS", "0")
    with pytest.raises(ProtodynError, match="PROTODYN_THREADS"):
        cores()


def test_tuning_does_not_wait_for_ever_on_threads_whose_curves_are_stiff():
    script = (
        "from protodyn import derive\n"
        "print(derive('lvq1').tune(1e6, over={'p_plus': (0.6, 0.8)}, eta=1, lam=1.2).error)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=200)
    assert float(done.stdout) == pytest.approx(0.150862564772, abs=1e-8)
