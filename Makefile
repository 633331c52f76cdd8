PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
WRONG_PYTHON := SGLang has wheels for Python 3.11 or 3.12 only. Name one, as in: make serve PYTHON=python3.12
ONLY_FOR_THE_ENGINE := flashinfer-python ninja sglang torch transformers triton
PARALLEL := --numprocesses 2 --dist loadgroup --no-loadscope-reorder

# Python compiles each module when it is first imported. Under this variable every process would do that again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve test test-fast lint benchmark soak constraints

serve: $(INSTALLED)
	exec $(BIN)/python -m runtime.launch $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest $(PARALLEL) $(ARGS)

test-fast: $(INSTALLED)
	$(BIN)/python -m pytest $(PARALLEL) -m "not slow" $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

benchmark: $(INSTALLED)
	$(BIN)/python -m scripts.benchmark $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m scripts.soak $(ARGS)

# Run it after a change to the dependencies in pyproject.toml.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --group dev --no-header --no-annotate --output-file constraints.txt
	printf '%s\n' $(ONLY_FOR_THE_ENGINE) | $(BIN)/uv pip compile --quiet pyproject.toml --excludes - \
		--constraints constraints.txt --python-version 3.11 --no-header --no-annotate --output-file requirements-slim.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 13) else "$(WRONG_PYTHON)")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --constraints constraints.txt --group dev --editable .
	touch $@
