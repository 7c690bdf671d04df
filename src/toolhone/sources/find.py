"""Works out what each SOURCE is, through configs and plans, without running anything."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolhone.core.errors import InputError, did_you_mean, nearest
from toolhone.files.document import Document
from toolhone.files.variables import Expander
from toolhone.sources.given import path_and_selector
from toolhone.sources.kinds import KINDS
from toolhone.sources.openapi.source import entry_for
from toolhone.sources.plans import PlanFile
from toolhone.sources.python import Given
from toolhone.sources.servers import Server, served_by, serves, started_this_process
from toolhone.sources.source import Broken, Reference, Skipped, Source, distinguish

if TYPE_CHECKING:
    from toolhone.plan.source_entry import SourceEntry

DEEPEST_INCLUSION = 16
MOST_SOURCES = 2_000
_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_TOP_KEYS = ("tools", "mcpServers", "servers", "sources")
Chain = tuple[Path, ...]


def name_of_url(url: str) -> str:
    """`linear` for `https://mcp.linear.app/sse`. Only the domain is sure to hold no secret."""
    host = re.sub(r"^\w+://(?:.*@)?", "", re.split(r"[?#]", url)[0]).partition("/")[0]
    labels = re.sub(r":\d*$", "", host).split(".")
    if not all(re.fullmatch(r"[\w-]*[A-Za-z][\w-]*", label) for label in labels):
        return "server"
    if len(labels) > 2 and labels[-2] in ("co", "com", "org", "gov", "gob"):
        labels.pop()
    return labels[-2:][0].lower()


class Loop(InputError):
    """Refuses the whole load, even one that would go on without a source that failed."""

    @classmethod
    def through(cls, files: Sequence[Path]) -> Loop:
        problem = f"would load itself: {' -> '.join(file.name for file in files)}"
        return cls(problem, path=files[0], remedy="Take that source out, or use another file.")


def find_sources(
    given: Iterable[object], skip: Iterable[str] = (), writing: Path | None = None
) -> list[Source]:
    """`writing` is a plan about to be written, which none of the sources may lead back to.

    A server that is that plan's gateway stands for the sources that the plan has now.
    """
    finder = _Finder([skip] if isinstance(skip, str) else skip, writing)
    chain = () if writing is None else (writing.resolve(),)
    sources = distinguish([each for one in _flat(given) for each in finder.given(one, chain)])
    if unknown := sorted(finder.skip - finder.seen.keys()):
        names = [name for name, is_name in finder.seen.items() if is_name]
        remedy = did_you_mean(unknown[0], names) or f"The sources are: {', '.join(names)}."
        if not finder.unread:
            raise InputError(f"there is no source named '{unknown[0]}' to skip", remedy=remedy)
    return sources


def plan_file(path: Path) -> PlanFile:
    first = find_sources([path])[0]
    if isinstance(first, Broken) and first.origin is None:
        raise first.error
    if not isinstance(first, PlanFile):
        raise InputError("is not a plan", path=path, remedy="'toolhone curate' writes one.")
    return first


def _flat(given: Iterable[object]) -> list[object]:
    return [
        each for one in given for each in (_flat(one) if isinstance(one, list | tuple) else [one])
    ]


class _Finder:
    def __init__(self, skip: Iterable[str], writing: Path | None = None) -> None:
        self.skip = set(skip)
        self._writing = writing
        self._planned: list[Source] | None = None
        self.seen: dict[str, bool] = {}
        self.unread = False
        """Whether a file that may list other sources was skipped or is broken."""
        self._count = 0

    def given(self, value: object, chain: Chain) -> list[Source]:
        if isinstance(value, Source):
            return [value]
        if not isinstance(value, str | os.PathLike):
            return [Given("", value)]
        text = os.fspath(value).strip()
        if re.match(r"https?://", text, re.I):
            return self._entry(entry_for(text), Path.cwd(), None, chain)
        if isinstance(value, str) and _is_module(text):
            return self._module(text, "", Path.cwd())
        return self._file(text, "", Path(), chain)

    def _skips(self, name: str, *other_names: str) -> bool:
        self._count += 1
        if self._count > MOST_SOURCES:
            raise Loop(f"there are more sources than the limit of {MOST_SOURCES:,}")
        self.seen = dict.fromkeys(other_names, False) | self.seen | {name: True}
        return not self.skip.isdisjoint((name, *other_names))

    def _module(
        self, text: str, name: str, folder: Path, entry: SourceEntry | None = None
    ) -> list[Source]:
        module = text.partition(":")[0]
        name = name or module.rpartition(".")[2]
        if self._skips(name, text, module):
            return [Skipped(name)]
        return self._of_its_kind(name, folder, (), module=text, entry=entry)

    def _file(
        self, text: str, name: str, folder: Path, chain: Chain, entry: SourceEntry | None = None
    ) -> list[Source]:
        path, selector = path_and_selector(text, folder)
        name = name or (path.absolute().parent.name if path.stem == "__init__" else path.stem)
        name = name.lstrip(".")
        if self._skips(name, text, str(path), path.name):
            self.unread = True
            return [Skipped(name)]
        if path.resolve() in chain:
            raise Loop.through([*chain[chain.index(path.resolve()) :], path.resolve()])
        if len(chain) >= DEEPEST_INCLUSION:
            raise Loop(f"is inside more files than the limit of {DEEPEST_INCLUSION}", path=path)
        chain = (*chain, path.resolve())
        try:
            _check_is_file(path)
            found = self._of_its_kind(
                name, folder, chain, path=path, selector=selector, entry=entry
            )
        except Loop:
            raise
        except InputError as error:
            self.unread = True
            return [Broken(name, error)]
        return [
            one for each in found for one in (self._listed(each, chain) if each.origin else [each])
        ]

    def _of_its_kind(self, name: str, folder: Path, chain: Chain, **place: Any) -> list[Source]:
        def find_entry(entry: SourceEntry) -> list[Source]:
            return self._entry(entry, place["path"].resolve().parent, place["path"], chain)

        reference = Reference(name, folder, find_entry, **place)
        for find in KINDS:
            if (found := find(reference)) is not None:
                return found
        assert reference.document is not None  # only a file can be of no kind
        raise _unrecognised(reference.document)

    def _entry(
        self, entry: SourceEntry, folder: Path, plan: Path | None, chain: Chain
    ) -> list[Source]:
        if entry.command or entry.url:
            name = entry.name or (name_of_url(entry.url) if entry.url else _program(entry))
            entry = entry.model_copy(update={"name": name})
            found = _from(plan, entry, self._of_its_kind(name, folder, chain, entry=entry))
            return [each for source in found for each in self._listed(source, chain)]
        expand = Expander(folder)
        text = expand(entry.path or entry.module or "").strip()
        folder = folder / os.path.expanduser(expand(entry.cwd or ""))
        try:
            expand.check()
        except InputError as error:
            name = entry.name or Path(text).stem
            return [Skipped(name) if self._skips(name) else Broken(name, error)]
        if entry.module:
            return _from(plan, entry, self._module(text, entry.name, folder, entry))
        return _from(plan, entry, self._file(text, entry.name, folder, chain, entry))

    def _listed(self, source: Source, chain: Chain) -> list[Source]:
        url = source.entry and source.entry.url
        is_skipped = self._skips(source.name, *([url] if url else []))
        if not isinstance(source, Server):
            return [Skipped(source.name) if is_skipped else source]
        if self._writing and serves(source, self._writing):
            return self._behind_gateway(source, self._writing)
        if is_skipped:
            return [Skipped(source.name)]
        source.stays_in_client = self._writing is not None
        if source.entry.command:
            self._refuse_loop(source, chain)
        return [source]

    def _behind_gateway(self, gateway: Server, plan: Path) -> list[Source]:
        """The plan may be the only copy of them, so skipping its gateway does not drop them."""
        if not plan.is_file():
            note = f"The server '{gateway.name}' serves {plan}, which does not exist yet."
            return [Skipped(gateway.name, notes=[note])]
        if self._planned is None:  # Each server may have an entry of its own.
            self._writing = None
            self._planned = self._file(str(plan), "", Path(), ())
            self._writing = plan
        return [
            each
            for one in self._planned
            for each in (one.inner if isinstance(one, PlanFile) else [one])
        ]

    def _refuse_loop(self, server: Server, chain: Chain) -> None:
        remedy = f"Take that server out, or add --skip-source {server.name}."
        if started_this_process(server):
            problem = f"would load itself: its server '{server.name}' runs toolhone on it"
            raise Loop(problem, path=server.origin, remedy=remedy)
        folder, served, skipped = served_by(server)
        inner = _Finder(skipped)
        inner._count = self._count
        try:
            for text in served:
                inner._file(text, "", folder, chain)
        except Loop as loop:
            problem = f"{loop.problem} (the server '{server.name}' runs 'toolhone serve')"
            raise Loop(problem, path=loop.path, remedy=remedy) from None
        self._count = inner._count


def _from(plan: Path | None, entry: SourceEntry, found: list[Source]) -> list[Source]:
    for source in found:
        if source.origin is None:
            source.origin, source.entry = plan, entry
    return found


def _program(entry: SourceEntry) -> str:
    return Path(entry.command or "").stem


def _is_module(text: str) -> bool:
    """`package.module:name`, or a bare name that is no file and can be imported."""
    if not (match := re.fullmatch(rf"({_DOTTED})(:{_DOTTED})?", text)):
        return False
    top, _, rest = match[1].partition(".")
    if os.path.isfile(match[1]) or re.search(r"(^|\.)(py|json[cl]?|ya?ml|toml)$", rest, re.I):
        return False
    if match[2]:
        return True
    try:
        spec = PathFinder.find_spec(top, [os.getcwd()]) or find_spec(top)
    except ValueError:
        return False
    return spec is not None and bool(spec.submodule_search_locations if rest else spec.origin)


def _check_is_file(path: Path) -> None:
    if os.path.isdir(path):
        raise InputError("is a folder", path=path, remedy="Name the files in it.")
    if not os.path.exists(path):
        beside = os.listdir(path.parent) if os.access(path.parent / ".", os.R_OK | os.X_OK) else []
        close = nearest(path.name, beside, 1, cutoff=0.7)
        remedy = f"Did you mean '{path.with_name(close[0])}'?" if close else "Check the path."
        raise InputError("there is no such file", path=path, remedy=remedy)


def _unrecognised(document: Document) -> InputError:
    remedy = "Give a list of tools, an MCP config with 'mcpServers', an OpenAPI document or a plan."
    if not document.value:
        return document.error("is empty", remedy=remedy)
    keys: Sequence[str] = list(document.value) if isinstance(document.value, dict) else ()
    for key in keys:
        if close := nearest(key, _TOP_KEYS, 1, cutoff=0.75):
            advice = f"Did you mean '{close[0]}'?" if close[0] != key else remedy
            return document.error(f"'{key}' is not understood here", key, remedy=advice)
    return document.error("holds no tools, servers or plan", remedy=remedy)
