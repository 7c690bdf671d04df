"""Counts the tokens of the tool list in each layout, with all the public catalogs loaded.

    python benchmarks/search_layout.py DATA

DATA holds `catalogs/*.json`, each a server's `tools/list`.
"""

import argparse
from pathlib import Path

from toolhone import load
from toolhone.core import rent
from toolhone.core.catalog import Layout
from toolhone.search import present

REQUEST = "Open a pull request for my branch"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    files = sorted(parser.parse_args().data.glob("catalogs/*.json"))
    with load(*files) as catalog:
        print(f"{len(files)} catalogs; top k is for the request '{REQUEST}'")
        for kind in ("flat", "top-k", "search"):
            shown = present(catalog.replace(layout=Layout(kind)), REQUEST)
            tokens = rent(shown.specs)
            saving = 1 - tokens / rent(catalog.specs)
            print(f"{kind}: {len(shown)} tools, {tokens} tokens, {saving:.1%} fewer")


if __name__ == "__main__":
    main()
