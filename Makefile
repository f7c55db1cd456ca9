# Each target sets up what it needs: a virtual environment in .venv, pinned by constraints.txt,
# and for the tests the servers that they start.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint bench constraints

demo: .venv/.product
	@$(BIN)/twinless demo

test: .venv/.dev
	@tests/support/get-servers rabbitmq postgresql mariadb
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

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
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "twinless needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) -m venv .venv
