"""Sweeps and simulations on a real Dask cluster on loopback, and the simulate command."""

import csv
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster

from protodyn import derive
from protodyn.commands import main, scheduler

LVQ1 = derive("lvq1")


@pytest.fixture(scope="module")
def client():
    LVQ1.simulate(1, dim=10, runs=1)  # compiled here once, the workers load it from the cache
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


def test_a_sweep_on_a_cluster_is_the_local_one(client):
    etas = np.linspace(0.2, 2, 5)
    remote = LVQ1.curve(20, eta=etas, executor=client.get_executor())
    assert remote.error == pytest.approx(LVQ1.curve(20, eta=etas).error, abs=1e-8)


def test_the_commands_take_a_scheduler_address(client, tmp_path):
    def tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    for command in (["curve"], ["simulate", "--dim", "50", "--seed", "1"]):
        words, before = [*command, "lvq1", "eta=1,2", "--alpha", "5"], tasks_done()
        remote = CliRunner().invoke(main, [*words, "--scheduler", client.scheduler.address])
        assert (remote.exit_code, remote.output) == (0, CliRunner().invoke(main, words).output)
        assert tasks_done() > before


def test_a_cluster_with_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr(scheduler, "__version__", "0.0")
    result = CliRunner().invoke(main, ["simulate", "lvq1", "--scheduler", client.scheduler.address])
    assert result.exit_code == 1
    assert result.output.startswith("error: the scheduler and every worker need protodyn 0.0")


def test_a_worker_lost_mid_run_changes_nothing(client):
    options, killed = {"dim": 10_000, "runs": 320, "seed": 1}, []

    def kill_a_busy_worker():
        for _ in range(3000):
            workers = client.run(lambda dask_worker: (os.getpid(), len(dask_worker.state.executing)))
            if busy := [pid for pid, tasks in workers.values() if tasks]:
                os.kill(busy[0], signal.SIGKILL)
                killed.append(busy[0])
                return
            time.sleep(0.01)

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    remote = LVQ1.simulate(15, executor=client.get_executor(), **options)
    assert killed
    killer.join()
    assert (remote.Q == LVQ1.simulate(15, **options).Q).all()


def test_an_address_with_no_scheduler_is_a_short_error(monkeypatch):
    monkeypatch.setattr(scheduler, "_WAIT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = CliRunner().invoke(main, ["simulate", "lvq1", "--scheduler", address])
    assert result.exit_code == 1
    assert result.output.startswith("error: cannot reach a Dask scheduler")


def test_the_command_writes_what_python_gives_and_checks_it(tmp_path):
    words = "simulate lvq1 lam=1.2 --alpha 2,4 --dim 1e2 --runs 30 --seed 3 --check --out"
    result = CliRunner().invoke(main, [*words.split(), str(tmp_path / "runs.csv")])
    assert (result.exit_code, result.output[:27]) == (0, "theory and simulation agree")
    with (tmp_path / "runs.csv").open() as file:
        errors = [float(row["error"]) for row in csv.DictReader(file)]
    assert errors == LVQ1.simulate([2, 4], dim=100, runs=30, seed=3, lam=1.2).error.mean(axis=0).tolist()


def test_ctrl_c_ends_a_simulation_of_hours():
    script = (
        "import os, signal, threading, protodyn\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "lvq1 = protodyn.derive('lvq1')\n"
        "lvq1.simulate(1, dim=10)\n"
        "threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()\n"
        "lvq1.simulate(100, dim=10**8)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.stderr.endswith("KeyboardInterrupt\n")
