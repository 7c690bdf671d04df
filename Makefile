PYTHON ?= python3
BIN := .venv/bin
NPM_SERVERS := $(addprefix @modelcontextprotocol/server-,filesystem@2026.8.31 memory@2026.8.31 everything@2026.8.31)
PYPI_SERVERS := mcp-server-git==2026.10.19 mcp-server-time==2026.10.19

CLIENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 opencode-ai@1.19.5

PEERS := langchain==1.7.1 pydantic-ai-slim==2.82.0 openai-agents==0.28.0 fastmcp==4.2.10

.PHONY: demo test lint wheel benchmark servers clients

demo: .venv/runtime-installed
	@mkdir -p build/demo
	$(BIN)/toolhone curate examples/backoffice/tools.py --traces examples/backoffice/log.jsonl \
		-o build/demo/toolhone.yaml

test: .venv/dev-installed servers
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The wheel must run the main job on its own: outside the checkout, and without any extra.
wheel: .venv/dev-installed
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(BIN)/pip wheel -q --no-deps -w "$$work" .; \
	cp -r examples/magallanes constraints.txt "$$work"; \
	$(PYTHON) -m venv "$$work/venv"; cd "$$work"; \
	venv/bin/pip install -q --no-compile -c constraints.txt toolhone-*.whl; \
	venv/bin/toolhone curate magallanes/tools.py --cases magallanes/cases.jsonl --max-tools 12 \
		-o toolhone.yaml --html report.html; \
	venv/bin/toolhone export toolhone.yaml --format openai >/dev/null

benchmark: build/peers/installed
	build/peers/bin/python benchmarks/runtime.py

build/peers/installed: pyproject.toml
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install -q -e . $(PEERS)
	touch $@

# Real MCP servers for the tests. Without npm, the tests of the Node servers skip.
servers: .servers/installed

.servers/installed:
	$(PYTHON) -m venv .servers/venv
	.servers/venv/bin/pip install -q --no-compile $(PYPI_SERVERS)
	if command -v npm >/dev/null; then npm install --silent --no-save --prefix .servers $(NPM_SERVERS); fi
	touch $@

# Four real MCP clients, each in a throw-away home, against a mock model on loopback.
clients: .venv/dev-installed .clients/installed
	TOOLHONE_CLIENTS=.clients $(BIN)/pytest -q tests/clients

.clients/installed:
	npm install --silent --no-save --prefix .clients $(CLIENTS)
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/runtime-installed
