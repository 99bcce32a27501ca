PYTHON ?= python3
BIN := .venv/bin
TOO_OLD := choicelab needs Python 3.15 or later. Name one, as in: make demo PYTHON=python3.15

.PHONY: demo test check bench peers always

demo: .venv/.installed
	$(BIN)/choicelab compare example:swissmetro

test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks --write

# Larch and Biogeme need different versions of SciPy, and Biogeme does not install on Python 3.15: make peers PYTHON=python3.12
peers:
	$(PYTHON) -m venv .venv-larch && .venv-larch/bin/python -m pip install --quiet larch==6.0.46
	$(PYTHON) -m venv .venv-biogeme && .venv-biogeme/bin/python -m pip install --quiet biogeme==3.3.5

# Made afresh if it is missing or half made, if its Python has gone or is too old, or if the clone was moved or copied.
.venv/pyvenv.cfg: always
	@grep -qsF "$(CURDIR)/.venv" $(BIN)/activate && $(BIN)/python -c "import pip, sys; sys.exit(sys.version_info < (3, 15))" 2>/dev/null || { \
		$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 15) else "$(TOO_OLD)")' && \
		$(PYTHON) -m venv --clear .venv; }

.venv/.installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ .venv/.installed
