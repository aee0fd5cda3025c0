# Each target sets up .venv by itself. Pass options with ARGS, as in: make test ARGS="-k leader"
PYTHON ?= python3
# One more than the cores, since tests spend much of their time waiting for other processes.
WORKERS ?= $(shell n=$$(nproc); echo $$((n < 7 ? n + 1 : 8)))
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: help demo sandbox test test-unit conformance bench soak

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1\t/p' Makefile | expand -t 20

demo: $(INSTALLED) ## Watch a live change, a tenant's mistake and a held deletion
	@$(BIN)/python -m tests.support.sandbox.demo $(ARGS)

sandbox: $(INSTALLED) ## Open a shell with a cluster, proxies and Fleetgate running
	@$(BIN)/python -m tests.support.sandbox $(ARGS)

test: $(INSTALLED) ## Run the tests
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile $(ARGS)

test-unit: $(INSTALLED) ## Run the unit tests, which start no process
	FLEETGATE_SANDBOX=off $(BIN)/pytest --numprocesses auto tests/unit $(ARGS)

conformance: $(INSTALLED) ## Run the upstream Gateway API conformance suite
	$(BIN)/python -m tests.conformance $(ARGS)

bench: $(INSTALLED) ## Measure speed and memory against baselines
	$(BIN)/python -m tests.bench $(ARGS)

soak: $(INSTALLED) ## Inject faults under traffic for a set time
	$(BIN)/python -m tests.soak $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -e ".[dev]" -c constraints.txt
	@touch $@
