PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
OP_BIN := .venv-scann-op/bin
UV := $(shell grep '^uv==' requirements.lock)

.PHONY: help install demo test lint format docs lock scann-op test-namespace test-scann-op test-install bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

install: .venv/installed ## Create .venv with the locked versions

demo: install ## Train on The Complete Journey, and show metrics and recommendations
	@$(BIN)/towerline demo

# Files go out in the order of their names. That ends with the quick ones of tests/transforms, so
# neither worker ends alone. Bytecode spares each process that a test starts compiling the source.
test: install ## Run the test suite
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder \
		-m "not scann_op and not install and not namespace"

test-namespace: install ## Run the tests that need a network or mount namespace of their own
	$(BIN)/pytest -m namespace

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Reformat the code
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

docs: install ## Regenerate docs/config.md from the schema, and docs/api.md from the docstrings
	$(BIN)/python docs/config.py > docs/config.md
	$(BIN)/python docs/api.py > docs/api.md

# The gpu extra is gigabytes of CUDA, so it is not locked. Nor is google-apitools, of which Beam
# itself asks for one version up to Python 3.12 and for another after it.
lock: $(BIN)/uv ## Resolve setup.py into requirements.lock; add UPGRADE=--upgrade for newer versions
	$(BIN)/uv pip compile setup.py --extra aws --extra bench --extra delta --extra demo --extra dev $(UPGRADE) \
		--python-platform linux --python-version 3.11 --no-emit-package google-apitools \
		--quiet --no-annotate --custom-compile-command "make lock" -o requirements.lock

scann-op: .venv-scann-op/installed ## Create the TensorFlow 2.20 environment for index.kind: scann-op

test-scann-op: scann-op ## Run the tests that need that environment
	$(OP_BIN)/pytest -m scann_op

test-install: install ## Install a wheel and a git URL with plain pip, and run the main job from each
	$(BIN)/pytest -m install

bench: install scann-op ## Run the benchmarks: DATA=folder of public data sets, ONLY=names, QUICK=1
	$(BIN)/python -m benchmarks $(ONLY) $(if $(DATA),--data $(DATA)) $(if $(QUICK),--quick)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check '$(UV)'

.venv/installed: requirements.lock setup.py | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.lock -e .
	@touch $@

# ScaNN's op is built for TensorFlow 2.20, against which tf.Transform's pin has to be overridden.
.venv-scann-op/installed: requirements.lock setup.py | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-scann-op
	printf '%s~=2.20.0\n' tensorflow tf-keras tensorboard > .venv-scann-op/overrides.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(OP_BIN)/python -r requirements.lock -e . \
		--override .venv-scann-op/overrides.txt
	@touch $@
