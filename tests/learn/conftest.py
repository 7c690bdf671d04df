import json
from itertools import count

import pytest

from toolhone.core.jsontext import to_text
from toolhone.learn.job import learn

READ, WRITE = {"readOnlyHint": True}, {"readOnlyHint": False, "destructiveHint": False}


class Use:
    """A plan over specs, and a trace of its use that is written call by call."""

    def __init__(self, folder):
        self.plan, self.trace = folder / "plan.yaml", folder / "trace.jsonl"
        self.plan.write_text("# Ours.\nversion: 1\nsources: [tools.json]\nedits: []\n")
        self.specs, self.spans, self._ids = {}, [], count(1)

    def declare(self, name, **fields):
        empty = {"name": name, "inputSchema": {"type": "object", "properties": {}}}
        hints = READ if name.startswith(("get", "find", "list", "buscar")) else WRITE
        self.specs[name] = self.specs.get(name, empty | {"annotations": hints}) | fields

    def call(self, name, arguments, result="ok", **fields):
        if name != "search_tools" and fields.get("failure") != "unknown_tool":
            if name not in self.specs:
                self.declare(name)
            self.specs[name]["inputSchema"]["properties"] |= {key: {} for key in arguments}
        number = next(self._ids)
        span = {"version": 1, "name": name, "span_id": f"s{number}", "start": number}
        self.spans.append(span | {"arguments": arguments, "result": to_text(result)} | fields)

    def search(self, query, *found, fits=True):
        self.call("search_tools", {"query": query}, search={"found": found, "fits": fits})

    def run(self, request, *calls, **fields):
        """An agent's run, with one call a turn."""
        run = f"a{next(self._ids)}"
        for turn, call in enumerate(calls, 1):
            self.call(*call, parent_id=run, turn=turn)
        agent = {"version": 1, "kind": "agent", "name": "agent", "span_id": run, "start": 0}
        self.spans.append(agent | {"prompt": request} | fields)

    def save(self, more=""):
        self.plan.write_text(self.plan.read_text() + more)
        self.plan.with_name("tools.json").write_text(json.dumps(list(self.specs.values())))
        self.trace.write_text("".join(json.dumps(span) + "\n" for span in self.spans))
        return "learn", self.plan, "--traces", self.trace

    def learnt(self, more="", min_times=3):
        self.save(more)
        return learn(self.plan, [self.trace], min_times=min_times).to_json()


@pytest.fixture(autouse=True)
def own_cache_and_no_embeddings(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLHONE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TOOLHONE_EMBEDDER", "none")


@pytest.fixture
def use(tmp_path):
    return Use(tmp_path)
