PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test editors lint bench clean

demo: .venv/installed
	$(BIN)/pplc examples/hierarchical/model.ppl --data examples/hierarchical/data

# The runtime libraries are built first, or each worker would build them all.
test: .venv/installed-dev
	$(BIN)/python tests/support/build_runtime.py
	$(BIN)/python -m pytest -n 2

# Needs Node 20 or later. Tests the TextMate grammar, and packs the VS Code extension.
editors: .venv/installed-dev
	cd grammar/vscode && npm install --no-audit --no-fund --ignore-scripts
	$(BIN)/python -m pytest tests/editors
	@mkdir -p build
	cd grammar/vscode && npm run package -- --out ../../build/pplc.vsix

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# `SYSTEMS=` races every peer on the suite, and not only each model's winners.
PEERS ?= build/peers
SYSTEMS ?= best
RACE = PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -B
bench: .venv/installed
	@test -d "$(SUITE)" || { echo "usage: make bench SUITE=path [PEERS=dir]" >&2; exit 2; }
	@test -d "$(PEERS)/pytensor" || benchmarks/peers/install.sh "$(PEERS)"
	@mkdir -p build/bench
	$(BIN)/python -m compileall -q ppl
	$(RACE) benchmarks/peers/race.py "$(SUITE)" --env "$(PEERS)" --details \
		$(if $(SYSTEMS),--systems $(SYSTEMS)) --out build/bench/suite.json
	$(RACE) benchmarks/applied/race.py --env "$(PEERS)" --build build/bench/stan --details \
		--out build/bench/applied.json

clean:
	rm -rf .venv build dist *.egg-info .hypothesis .mypy_cache .pytest_cache .ruff_cache
	rm -rf grammar/vscode/node_modules

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"pplc needs Python 3.11 or later. Name one, as in `make demo PYTHON=python3.12`.")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
