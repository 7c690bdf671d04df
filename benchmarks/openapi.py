"""Compares the tools made from OpenAPI documents with those of `FastMCP.from_openapi`.

    python benchmarks/openapi.py DOCUMENT... --peer-python PYTHON [--runs N]

PYTHON is an interpreter that has `fastmcp` and `pyyaml`. No API is called. Load time is the CPU
time from the file to the list of tools, in a new process whose imports are done.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from toolhone.core import ToolSpec, rent

# Each side first loads a tiny document of the same kind, so that no late import is counted.
WARM_UP = {
    "openapi": "3.0.0",
    "info": {"title": "a", "version": "1"},
    "paths": {"/a": {"get": {"responses": {"200": {"$ref": "#/components/responses/a"}}}}},
    "components": {"responses": {"a": {"description": "a"}}},
}
OURS = """
from toolhone import load

def tools_of(path):
    return [spec.to_mcp() for spec in load(path).specs]
"""
PEER = """
import asyncio, httpx2, yaml
from fastmcp import FastMCP

client = httpx2.AsyncClient(base_url="http://127.0.0.1")

def tools_of(path):
    with open(path, encoding="utf-8") as file:
        document = json.load(file) if path.endswith(".json") else yaml.load(file, yaml.CSafeLoader)
    tools = asyncio.run(FastMCP.from_openapi(document, client).list_tools())
    return [tool.to_mcp_tool().model_dump(by_alias=True, exclude_none=True) for tool in tools]
"""
MEASURE = """
import json, os, sys, tempfile, time
{side}
with tempfile.NamedTemporaryFile("w", suffix=os.path.splitext(sys.argv[1])[1]) as tiny:
    json.dump({warm_up}, tiny)
    tiny.flush()
    tools_of(tiny.name)
started = time.process_time()
tools = tools_of(sys.argv[1])
json.dump([time.process_time() - started, tools], sys.stdout, default=str)
"""


def measure(python, side, document, runs):
    """Tools, their tokens and seconds. None if the document is refused."""
    command = [python, "-c", MEASURE.format(side=side, warm_up=WARM_UP), str(document)]
    seconds = []
    for _ in range(runs):
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            print(f"{document.name}: {done.stderr.strip()[-300:]}", file=sys.stderr)
            return None
        took, tools = json.loads(done.stdout)
        seconds.append(took)
    return len(tools), rent(map(ToolSpec.from_mcp, tools)), median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", nargs="+", type=Path)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    print("| Document | Tools | FastMCP | Tokens | FastMCP | Ratio | Load, ms | FastMCP | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for document in args.documents:
        if (ours := measure(sys.executable, OURS, document, args.runs)) is None:
            sys.exit(f"{document} did not load")
        tools, tokens, seconds = ours
        cells = [tools, "refused", f"{tokens:,}", "", "", f"{seconds * 1000:.0f}", "", ""]
        if peer := measure(args.peer_python, PEER, document, args.runs):
            cells[1] = peer[0]
            cells[3:5] = f"{peer[1]:,}", f"{tokens / peer[1]:.2f}"
            cells[6:] = f"{peer[2] * 1000:.0f}", f"{seconds / peer[2]:.2f}"
        print(f"| {document.name} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
