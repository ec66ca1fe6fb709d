# Each target sets up .venv by itself. To choose the interpreter: make PYTHON=/path/to/python3.14 test
PYTHON ?= python$(shell cat .python-version)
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
	@$(PYTHON) -V || { echo "hierq needs Python 3.14: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
