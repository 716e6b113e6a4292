PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
RELEASED := 2cca2b8
BIN := .venv/bin
PIP_INSTALL := python -m pip install --quiet --no-compile --disable-pip-version-check
INSTALL := $(BIN)/$(PIP_INSTALL) --constraint constraints.txt

.PHONY: demo test unit lint docs bench system-packages

demo: .venv/.for-demo
	@$(BIN)/dryrig demo

test: system-packages .venv/.for-tests
	$(BIN)/pytest --numprocesses auto $(ARGS)

unit: .venv/.for-tests
	$(BIN)/pytest tests/unit $(ARGS)

lint: .venv/.for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.for-tests
	$(BIN)/python scripts/generate_reference.py

bench: system-packages .venv/.for-tests .tools/peer/.installed .tools/pytest/.installed \
	.tools/released/.exported .tools/node/.installed
	@$(BIN)/python benchmarks/run.py $(ARGS)

system-packages:
	@scripts/system-packages

.venv/.created:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer is needed; name it with PYTHON=..." >&2; exit 1; }
	@scripts/create-venv "$(PYTHON)"
	@touch $@

.venv/.for-demo: .venv/.created pyproject.toml constraints.txt
	@echo "Installing dryrig and Claude Code into .venv"
	@$(INSTALL) --editable '.[claude]'
	@touch $@

.venv/.for-tests: .venv/.created pyproject.toml constraints.txt
	@echo "Installing dryrig, its extras and the development tools into .venv"
	@$(INSTALL) --editable '.[claude,codex,dask,postgres,semantic,dev]'
	@touch $@ .venv/.for-demo

.tools/peer/.installed: benchmarks/peer-requirements.txt | .venv/.created
	@echo "Installing pydantic-evals into $(@D)" >&2
	@$(BIN)/python -m venv --clear $(@D)
	@$(@D)/bin/$(PIP_INSTALL) --requirement $<
	@touch $@

.tools/pytest/.installed: constraints.txt | .venv/.created
	@echo "Installing pytest alone into $(@D)" >&2
	@$(BIN)/python -m venv --clear $(@D)
	@$(@D)/bin/$(PIP_INSTALL) --constraint $< pytest
	@touch $@

.tools/released/.exported:
	@echo "Exporting the released dryrig, $(RELEASED), into $(@D)" >&2
	@mkdir -p $(@D)
	@git archive --output $(@D)/src.tar $(RELEASED) src
	@tar -x -C $(@D) -f $(@D)/src.tar
	@mv $(@D)/src.tar $@

# The audit's small plugin needs Node 22.6 or newer.
.tools/node/.installed:
	@node --experimental-strip-types --eval "" 2>/dev/null || { \
		echo "Installing Node 22 into $(@D)" >&2; \
		micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge nodejs=22 >/dev/null; }
	@mkdir -p $(@D)
	@touch $@
