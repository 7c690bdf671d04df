"""Runs a real MCP client once, in a throw-away home, against the mock model.

    client = CLIENTS["gemini"](installed, home, project)
    client.configure(text_of_its_config)
    run = client.run([client.call("memory", "read_graph", {})])

`run.requests` is what the model was sent, `run.results` what each call gave, and the client's own
logs are under `home`. `make clients` installs the clients.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from mock_model import Call, MockModel

from toolhone.clients import client_named

PATIENCE = 170


class Run(NamedTuple):
    requests: list
    results: list
    output: str


class RealClient:
    name = config = ""

    def __init__(self, installed, home, project):
        self.modules = Path(installed).absolute() / "node_modules"
        self.home, self.project = Path(home), Path(project)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = {"HOME": str(home), "PATH": path, "TOOLHONE_EMBEDDER": "none"}

    def put(self, path, content):
        """Writes a file of the project, or of the home if the path starts with `~/`."""
        file = self.home / path[2:] if path.startswith("~/") else self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))

    def configure(self, text):
        self.put(self.config, text)

    def call(self, server, tool, arguments):
        return Call(client_named(self.name).tool_name(server, tool), arguments)

    def run(self, script, *flags, prompt="Go ahead.", folder=".", env=None):
        with MockModel(script) as model:
            words, own = self.command(model.url, prompt)
            proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), model.url)
            done = subprocess.run(
                [*map(str, words), *flags],
                cwd=self.project / folder,
                env=self.env | proxies | {"NO_PROXY": "127.0.0.1"} | own | (env or {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=PATIENCE,
            )
        assert model.requests, done.stdout + done.stderr
        return Run(model.requests, model.results, done.stdout + done.stderr)

    def program(self, pattern):
        return min(self.modules.glob(pattern), key=lambda each: len(str(each)))


class ClaudeCode(RealClient):
    name, config = "claude-code", ".mcp.json"

    def command(self, url, prompt):
        if not (self.home / ".claude.json").exists():
            trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
            self.put("~/.claude.json", {"projects": trusted})
        quiet = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER"
        env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none"}
        program = self.program("@anthropic-ai/claude-code-*/claude")
        return [program, "-p", prompt], env | dict.fromkeys(quiet.split(), "1")


class Codex(RealClient):
    name, config = "codex", ".codex/config.toml"

    def call(self, server, tool, arguments):
        """Its default model reaches MCP tools only from a script."""
        name = super().call(server, tool, arguments).name
        return Call("exec", f"text(await tools.{name}({json.dumps(arguments)}))")

    def command(self, url, prompt):
        provider = f'{{name="mock", base_url="{url}/v1", env_key="KEY", wire_api="responses"}}'
        settings = [
            'model_provider = "mock"',
            f"model_providers.mock = {provider}",
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            "feedback.enabled = false",
            f'projects."{self.project}".trust_level = "trusted"',
        ]
        self.put("~/.codex/config.toml", "\n".join(settings))
        self.put(".git/HEAD", "ref: refs/heads/main\n")  # by which it finds the project's top
        program = self.modules / ".bin/codex"
        return [program, "exec", "--skip-git-repo-check", prompt], {"KEY": "none"}


class Gemini(RealClient):
    name, config = "gemini", ".gemini/settings.json"

    def command(self, url, prompt):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        self.put("~/.gemini/settings.json", settings)
        env = {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": url}
        words = [self.modules / ".bin/gemini", "-m", "gemini-2.5-pro", "-p", prompt]
        return words, env | {"GEMINI_CLI_TRUST_WORKSPACE": "true"}


class Opencode(RealClient):
    name, config = "opencode", "opencode.json"

    def command(self, url, prompt):
        options = {"baseURL": f"{url}/v1", "apiKey": "none"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
        settings = {"model": "mock/m", "provider": {"mock": provider}, "share": "disabled"}
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in off}
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
        return [self.program("opencode-*-*/bin/opencode"), "run", prompt], env


CLIENTS = {each.name: each for each in (ClaudeCode, Codex, Gemini, Opencode)}
