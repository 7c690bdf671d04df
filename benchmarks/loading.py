"""How loading and `audit` grow with an OpenAPI document, and how soon a limit refuses.

    python benchmarks/loading.py [--keep FOLDER]

The documents are made up: each operation has parameters, a body and a reply among linked objects.
Times are CPU seconds of a new process, with no embedder. No API is called.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

SIZES = {"json": (500, 5000), "yaml": (300, 3000)}  # the larger YAML is near the limit
NOUNS = "invoice order customer ticket report contract device route asset policy".split()
LOAD = ["-c", "import sys, toolhone; toolhone.load(sys.argv[1])"]
AUDIT = ["-m", "toolhone", "audit"]


def document(operations):
    def text(about):
        return {"type": "string", "description": f"The {about}, as the back office records it."}

    def thing(number):
        return {"$ref": f"#/components/schemas/Thing{number % (operations // 5)}"}

    def content(number):
        return {"content": {"application/json": {"schema": thing(number)}}}

    paths, schemas = {}, {}
    for number in range(operations):
        noun = f"{NOUNS[number % 10]}{number // 10}"
        query = [
            {"name": f"by_{n}", "in": "query", "schema": text(f"{n} of the {noun}")}
            for n in NOUNS[:8]
        ]
        operation = {
            "operationId": f"update_{noun}",
            "summary": f"Update the {noun}.",
            "parameters": query,
            "requestBody": content(number),
            "responses": {"200": {"description": "Done."} | content(number)},
        }
        paths[f"/{noun}"] = {"post": operation}
    for number in range(operations // 5):
        fields = {f"field_{each}": text(f"value {each} of thing {number}") for each in range(20)}
        linked = {"next": thing(number + 1)} if number % 4 else {}
        schemas[f"Thing{number}"] = {"type": "object", "properties": fields | linked}
    return {
        "openapi": "3.0.3",
        "info": {"title": "Shop", "version": "1"},
        "paths": paths,
        "components": {"schemas": schemas},
    }


def seconds(words, path, code=0):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"TOOLHONE_EMBEDDER": "none"}
    process = subprocess.Popen([sys.executable, *words, path], env=environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != code:
        sys.exit(f"{words} on {path} did not exit with {code}")
    return usage.ru_utime + usage.ru_stime


def growth(folder):
    print(
        "\n| Command | Format | MB | Seconds | MB | Seconds | Ratio |\n|---|---" + "|--:" * 5 + "|"
    )
    writers = {"json": json.dumps, "yaml": lambda value: yaml.dump(value, Dumper=yaml.CSafeDumper)}
    for kind, write in writers.items():
        paths = [folder / f"api{size}.{kind}" for size in SIZES[kind]]
        for path, size in zip(paths, SIZES[kind], strict=True):
            path.write_text(write(document(size)))
        for name, words in (("load", LOAD), ("audit", AUDIT)):
            took = [seconds(words, path) for path in paths]
            cells = [
                f"{p.stat().st_size / 1e6:.1f} | {t:.1f}" for p, t in zip(paths, took, strict=True)
            ]
            print(
                f"| {name} | {kind} | {' | '.join(cells)} | {took[1] / took[0]:.1f} |", flush=True
            )


def limits(folder):
    paths = {f"/t{number}": {"get": {}} for number in range(20_001)}
    inputs = {
        "one tool.json": [{"name": "t", "inputSchema": {}}],
        "20,001 tools.json": [{"name": f"t{n}", "inputSchema": {}} for n in range(20_001)],
        "20,001 operations.json": {"openapi": "3.0.3", "paths": paths},
        "3,000,001 values.json": [0] * 3_000_001,
        "500,001 values.yaml": [0] * 500_001,
    }
    print("| `audit` of | Seconds |\n|---|--:|")
    for name, value in inputs.items():
        (folder / name).write_text(json.dumps(value))
        took = seconds(AUDIT, folder / name, 0 if name.startswith("one") else 2)
        print(f"| {name} | {took:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="write the documents here")
    with tempfile.TemporaryDirectory() as name:
        folder = parser.parse_args().keep or Path(name)
        limits(folder)
        growth(folder)


if __name__ == "__main__":
    main()
