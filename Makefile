VERSION := $(shell cat .python-version)
# The first of these that is that version is used.
PYTHON ?= python$(VERSION) python3 python $(shell uv python find $(VERSION) 2>/dev/null)
BIN := .venv/bin
# Few of the installed modules are ever imported, so each is compiled when it first is.
unexport PYTHONDONTWRITEBYTECODE
BUILD_SITE := $(BIN)/zensical build --strict --clean

.PHONY: install demo test test-slow gpu-check lint docs

install: .venv/dev.done

# This also replaces a .venv that another version made.
.venv/python$(VERSION).made:
	@for python in $(PYTHON); do \
	  if "$$python" --version 2>&1 | grep -qF "Python $(VERSION)."; then \
	    exec "$$python" -m venv --clear .venv; \
	  fi; \
	done; \
	echo "Python $(VERSION) is needed: get it with 'uv python install $(VERSION)' or from python.org." >&2; \
	exit 1
	@touch $@

# One stamp for each set of extras. Every set includes the demo's.
.venv/%.done: setup.cfg constraints.txt .venv/python$(VERSION).made
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[$*]"
	touch $@ .venv/demo.done

# A new folder for each run, so that a second demo overwrites nothing.
demo: RUN := results/demo-$(shell date +%Y%m%d-%H%M%S)
demo: .venv/demo.done
	$(BIN)/rllib-vdn-qmix train WQMIX Foraging-2s-8x8-2p-2f-coop-v3 --steps 150_000 --name $(notdir $(RUN))
	$(BIN)/rllib-vdn-qmix plot $(RUN) --out $(RUN)/curve.png
	$(BIN)/rllib-vdn-qmix evaluate $(RUN) --episodes 500 --gif $(RUN)/film.gif

test: .venv/dev.done
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: .venv/dev.done
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

gpu-check: .venv/dev.done
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no GPU here, so nothing was checked.")'
	$(BIN)/pytest tests/rllib/test_devices.py
	cd benchmarks && ../$(BIN)/python update.py --gpu

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BUILD_SITE)

# Writes the tables of options from their declarations, and builds the manual into site/.
docs: .venv/dev.done
	$(BIN)/python -m rllib_vdn_qmix.training.reference docs/options.md
	$(BUILD_SITE)
