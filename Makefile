PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-tex lint benchmarks
.SECONDARY:

demo: .venv/.installed
	$(BIN)/protodyn derive lvq1
	$(BIN)/protodyn curve lvq1 eta=0.2,1,2 lam=1.2 p_plus=0.8 --alpha 200 --out demo.png

test: .venv/.installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

test-tex: .venv/.installed-test
	$(BIN)/pytest -q -m tex

# mypy cannot follow the folder mapping in pyproject.toml, so it reads links laid out as the wheel is.
lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed/protodyn
	ln -s $(foreach part,$(wildcard interface/*) theory derivations numerics reduction,../../../$(part)) build/typed/protodyn
	$(BIN)/mypy

benchmarks: .venv/.installed-benchmarks
	$(BIN)/python benchmarks/run.py $(ARGS)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.installed-%: .venv/.installed
	$(BIN)/pip install -q --prefer-binary -e ".[$*]"
	touch $@
