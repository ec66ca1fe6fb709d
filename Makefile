# Each target sets up .venv by itself. To choose the interpreter: make PYTHON=/path/to/python3.12 test
PYTHON ?= $(shell for p in python3 python3.13 python3.12; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin

.PHONY: demo test test-slow lint notebooks

demo: .venv/ready
	$(BIN)/hierq demo --out hierq-demo

test: .venv/ready
	$(BIN)/pytest -q -n 2 --dist loadfile

# Long checks, the manual's examples, the notebooks, and the public data sets in HIERQ_TEST_DATA.
test-slow: .venv/ready
	$(BIN)/pytest -q -n 2 --dist worksteal -m "slow or realdata" --durations 10

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Run the notebooks and store their outputs. The McCoy one downloads its data unless HIERQ_DATA_DIR is set.
notebooks: .venv/ready
	PATH="$(CURDIR)/$(BIN):$$PATH" python notebooks/refresh.py

.venv/ready: pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "hierq needs Python 3.12 or later: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
