PYTHON ?= python3
BIN := .venv/bin
NPM_SERVERS := $(addprefix @modelcontextprotocol/server-,filesystem@2026.8.31 memory@2026.8.31 everything@2026.8.31)
PYPI_SERVERS := mcp-server-git==2026.10.19 mcp-server-time==2026.10.19

.PHONY: demo test lint servers

demo: .venv/runtime-installed
	@mkdir -p build
	$(BIN)/toolhone curate examples/magallanes/tools.py --cases examples/magallanes/cases.jsonl \
		--max-tools 12 -o build/toolhone.yaml

test: .venv/dev-installed servers
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real MCP servers for the tests. Without npm, the tests of the Node servers skip.
servers: .servers/installed

.servers/installed:
	$(PYTHON) -m venv .servers/venv
	.servers/venv/bin/pip install -q --no-compile $(PYPI_SERVERS)
	if command -v npm >/dev/null; then npm install --silent --no-save --prefix .servers $(NPM_SERVERS); fi
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/runtime-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/runtime-installed
