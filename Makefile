# `make help` lists the targets. ARGS adds to a command line: make quick ARGS="seed=1,2"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal
TABLES := $(subst /,-,$(patsubst conf/experiment/%.yaml,table/%,$(wildcard conf/experiment/*/*.yaml)))

.PHONY: help setup quick test test-slow lint docs bench gpu-check scaling paper dashboard $(TABLES)

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-10s %s\n", $$1, $$2}'
	@printf '\nEach of these trains what is missing and builds one report:\n'
	@printf 'make %s\n' $(sort $(TABLES))

setup: $(READY) ## build .venv with the pinned versions

quick: table-opm-quick ## reproduce the OPM result with a small model

test: $(READY) ## run the quick tests; they download nothing
	HF_HUB_OFFLINE=1 $(PYTEST) -m "not slow" $(ARGS)

test-slow: $(READY) ## run the rest: Slurm, the docs' commands, the wheel, a real model
	$(PYTEST) -m slow $(ARGS)

lint: $(READY) ## ruff, mypy and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY) ## write the figures in results/ into the docs
	$(BIN)/cog -r -P -I docs -p "import recorded" $(ARGS) README.md docs/*.md

bench: $(READY) ## time the fast paths beside plain baselines; writes outputs/bench.json
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check: $(READY) ## on one GPU, in ten minutes: tests, tiny grids, timings; writes outputs/gpu-check.json
	@$(BIN)/python -m benchmarks.gpu_check $(ARGS)

scaling: $(READY) ## time each command at its usual size and at ten times it, with peak memory
	$(BIN)/python -m benchmarks.scaling $(ARGS)

paper: $(READY) ## run all four studies at laptop scale, and bind them as HTML and LaTeX
	$(BIN)/withheld paper $(ARGS)

dashboard: $(READY) ## build a W&B workspace for each study
	$(BIN)/withheld dashboard logger=wandb $(ARGS)

$(TABLES): table-%: $(READY)
	$(BIN)/withheld run experiment=$(subst -,/,$*) $(ARGS)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Python 3.15 is needed: make PYTHON=python3.15 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@$(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 15) and "$(VENV) has an older Python than 3.15. Delete it, and run this again.")'
	@echo "Installing into $(VENV); the first time takes a minute or more."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench,dev,experts,tensorboard]'
	@touch $@
