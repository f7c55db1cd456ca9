# Each target sets up what it needs: a virtual environment in .venv, pinned by constraints.txt,
# and for the tests the servers that they start.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test test-lowest lint bench constraints

demo: .venv/.product
	@$(BIN)/twinless demo

test: .venv/.dev
	@tests/support/get-servers rabbitmq postgresql mariadb chromium
	@$(BIN)/python -m compileall -q daemon protocol
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

# The tests with the oldest version of each dependency that pyproject.toml allows. Needs uv.
LOWEST ?= .venv/lowest
test-lowest:
	@tests/support/get-servers rabbitmq postgresql mariadb chromium
	uv venv --quiet --clear --seed --python 3.11 $(LOWEST)
	uv pip compile --quiet pyproject.toml --python $(LOWEST) --resolution lowest-direct \
		--extra fast --extra postgresql --extra mysql --extra pandas --extra dask > $(LOWEST)/pins.txt
	uv pip install --quiet --python $(LOWEST) -c $(LOWEST)/pins.txt -e '.[dev]'
	$(LOWEST)/bin/python -m pytest $(or $(ARGS),-n 2 --dist loadfile)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	@tests/support/get-servers rabbitmq postgresql
	$(BIN)/python -m benchmarks $(ARGS)

# Pins new dependencies and keeps the other pins; ARGS=--upgrade moves them all. Needs uv.
constraints:
	uv pip compile --quiet pyproject.toml --extra dev --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing twinless into .venv" >&2
	@$(INSTALL) -e '.[fast]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing twinless and its development tools into .venv" >&2
	@$(INSTALL) -e '.[dev]'
	@touch .venv/.product $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' || \
		{ echo "twinless needs Python 3.11 to 3.14. Name one: make PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) -m venv .venv
