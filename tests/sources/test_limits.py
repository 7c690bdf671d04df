import json
import subprocess
import sys

import pytest

from toolhone import ToolSpec
from toolhone.schema.admit import over_limit
from toolhone.schema.providers import export_tools
from toolhone.schema.validate import SchemaTool

# The child cannot take more than 600 MiB, so a refusal that came too late would crash it.
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (600 * 2**20,) * 2)
from toolhone.cli.main import main
print(*(main(["export", name]) for name in sys.argv[1:]))
"""


def chain(length, copies=1):
    steps = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * copies} for n in range(length)}
    return {"type": "object", "$ref": "#/$defs/d0", "$defs": steps | {f"d{length}": {}}}


def laughs(template):
    return "a0: &a0 {k: lol}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {template % ', '.join([f'*a{n}'] * 9)}\n" for n in range(30)
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_what_is_over_a_limit_is_refused_under_a_memory_cap(folder):
    files = {
        "laughs.yaml": (laughs("[%s]"), "aliases"),
        "merges.yaml": (laughs("{<<: [%s]}"), "aliases"),
        "text.yaml": (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 2000}]", "aliases"),
        "deep.yaml": ("[" * 200 + "]" * 200, "128 levels"),
        "long.yaml": ("- 1\n" * 600_000, "500,000 values"),
        "deep.json": ("[" * 100_000, "500 levels"),
        "deep.toml": ("a = " + "[" * 100_000, "nested too deeply"),
        "wide.json": ("[" + "[]," * 10_000_000 + "]", "3,000,000 values"),
        "refs.json": (json.dumps({"name": "a", "inputSchema": chain(60, 2)}), "1,000,000 schemas"),
        "chain.json": (json.dumps({"name": "a", "inputSchema": chain(9000)}), "200 levels"),
        "huge.json": ("", "64 MiB"),
    }
    for name, (text, _) in files.items():
        (folder / name).write_text(text)
    with open(folder / "huge.json", "wb") as sparse:
        sparse.truncate(2**31)
    done = subprocess.run([sys.executable, "-c", CAPPED, *files], capture_output=True, text=True)
    assert done.stdout.split() == ["2"] * len(files)
    for (name, (_, limit)), line in zip(files.items(), done.stderr.splitlines(), strict=True):
        assert name in line and limit in line


def deepest():
    schema = {"type": "integer"}
    for _ in range(49):
        schema = {"type": "object", "properties": {"a": schema}}
    return schema


@pytest.mark.parametrize(
    "schema",
    [deepest(), chain(98), chain(16, 2), {"$ref": "#"}, {"allOf": [{"$ref": "#"}, {"$ref": "#"}]}],
)
def test_what_is_just_within_the_limits_can_be_used(schema):
    assert over_limit(schema) is None
    spec = ToolSpec("t", "", schema)
    assert SchemaTool(spec).prepare({}) == {}
    for format in ("openai-responses", "anthropic"):
        assert export_tools([spec], format, strict=True)[0]["name"] == "t"
