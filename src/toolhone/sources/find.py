"""Works out what each SOURCE is, through configs and plans, without running anything."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import chain, count, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from toolhone.core.errors import InputError, did_you_mean, nearest
from toolhone.files import read_text
from toolhone.files.document import Document, parse_document
from toolhone.sources.configs import is_config, read_config
from toolhone.sources.kinds import (
    Broken,
    Given,
    PlanFile,
    PythonFile,
    PythonModule,
    Server,
    Skipped,
    Source,
    SpecFile,
)
from toolhone.sources.servers import start_folder, started_this_process
from toolhone.sources.specs import holds_specs
from toolhone.sources.variables import Expander

if TYPE_CHECKING:
    from toolhone.plan import Plan, SourceEntry

_SHELL_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([^\s"';&|]+)""")

DEEPEST_INCLUSION = 16
MOST_SOURCES = 2_000
_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_TOP_KEY = re.compile(r"^(\w+):", re.M)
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


def path_of(source: Source) -> Path | None:
    """The file that the source is."""
    if isinstance(source, SpecFile):
        return source.document.path
    return source.path if isinstance(source, PythonFile | PlanFile) else None


def distinguish(sources: Sequence[Source]) -> list[Source]:
    """The sources less repeats. Namesakes are told apart by where they are from."""
    distinct: dict[Hashable, Source] = {}
    for source in sources:
        distinct.setdefault(_identity(source), source)
    namesakes = defaultdict(list)
    for source in distinct.values():
        if not isinstance(source, Given | Skipped):
            namesakes[source.name].append(source)
    used = {name for name, group in namesakes.items() if len(group) == 1}
    for name, group in [(name, group) for name, group in namesakes.items() if len(group) > 1]:
        columns = zip(*map(_qualifiers, group), strict=True)
        telling = next(
            (each for each in columns if len(set(each)) == len(group)), [""] * len(group)
        )
        for source, qualifier in zip(group, telling, strict=True):
            wanted = f"{qualifier}_{name}".lstrip("._")
            numbered = (f"{wanted}{number}" for number in count(2))
            source.name = next(each for each in chain([wanted], numbered) if each not in used)
            used.add(source.name)
    return list(distinct.values())


def _identity(source: Source) -> Hashable:
    if isinstance(source, Server):
        return source.entry.model_dump_json(), source.entry.command and source.folder.resolve()
    if isinstance(source, PythonModule):
        return source.module, source.attribute
    path = path_of(source)
    return (path.resolve(), getattr(source, "attribute", "")) if path else id(source)


def _qualifiers(source: Source) -> tuple[str, str, str]:
    """What may tell it from a namesake, best first: its file, its folder, the name in the file."""
    file = (path_of(source) or source.origin or Path()).resolve()
    return file.stem, file.parent.name, getattr(source, "attribute", "")


class Loop(InputError):
    """Refuses the whole load, even one that would go on without a source that failed."""

    @classmethod
    def through(cls, files: Sequence[Path]) -> Loop:
        problem = f"would load itself: {' -> '.join(file.name for file in files)}"
        return cls(problem, path=files[0], remedy="Take that source out, or use another file.")


def served_by(server: Server) -> tuple[Path, list[str], list[str]]:
    """If the server runs `toolhone serve`: its folder, its files, and the sources that it skips."""
    expand = Expander()
    folder, words = start_folder(server, expand), []
    for word in map(expand, [server.entry.command or "", *server.entry.args]):
        is_script = re.search(r"toolhone\S*\s.*serve", word) and not os.path.exists(word)
        words += ["".join(each) for each in _SHELL_WORD.findall(word)] if is_script else [word]
    if "serve" not in words:
        return folder, [], []
    launcher, rest = words[: words.index("serve")], words[words.index("serve") + 1 :]
    if not any(re.match(r"toolhone\b", os.path.basename(word)) for word in launcher):
        return folder, [], []
    for flag, value in pairwise(launcher):
        folder = folder / value if flag in ("--directory", "cd") else folder
    rest = [part for word in rest for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    skipped = [value for flag, value in pairwise(rest) if flag == "--skip-source"]
    files = [word for word in rest if not word.startswith("-") and "://" not in word]
    return folder, [word for word in files if word not in skipped], skipped


def find_sources(
    given: Iterable[object], skip: Iterable[str] = (), writing: Path | None = None
) -> list[Source]:
    """`writing` is a plan about to be written, which none of the sources may lead back to."""
    finder = _Finder([skip] if isinstance(skip, str) else skip)
    chain = () if writing is None else (writing.resolve(),)
    sources = distinguish([each for one in _flat(given) for each in finder.given(one, chain)])
    if unknown := sorted(finder.skip - finder.seen.keys()):
        names = [name for name, is_name in finder.seen.items() if is_name]
        remedy = did_you_mean(unknown[0], names) or f"The sources are: {', '.join(names)}."
        if not finder.unread:
            raise InputError(f"there is no source named '{unknown[0]}' to skip", remedy=remedy)
    return sources


def _flat(given: Iterable[object]) -> list[object]:
    return [
        each for one in given for each in (_flat(one) if isinstance(one, list | tuple) else [one])
    ]


class _Finder:
    def __init__(self, skip: Iterable[str]) -> None:
        self.skip = set(skip)
        self.seen: dict[str, bool] = {}
        self.unread = False
        """Whether a file that may list other sources was skipped or is broken."""
        self._count = 0

    def given(self, value: object, chain: Chain) -> list[Source]:
        if not isinstance(value, str | os.PathLike):
            return [Given("", value)]
        text = os.fspath(value).strip()
        if re.match(r"https?://", text, re.I):
            from toolhone.plan import SourceEntry

            return self._entry(SourceEntry(url=text), Path.cwd(), None, chain)
        if isinstance(value, str) and _is_module(text):
            return self._module(text, "", Path.cwd())
        return self._file(text, "", Path(), chain)

    def _skips(self, name: str, *other_names: str) -> bool:
        self._count += 1
        if self._count > MOST_SOURCES:
            raise Loop(f"there are more sources than the limit of {MOST_SOURCES:,}")
        self.seen = dict.fromkeys(other_names, False) | self.seen | {name: True}
        return not self.skip.isdisjoint((name, *other_names))

    def _module(self, text: str, name: str, folder: Path) -> list[Source]:
        module, _, attribute = text.partition(":")
        name = name or module.rpartition(".")[2]
        if self._skips(name, text, module):
            return [Skipped(name)]
        return [PythonModule(name, module, attribute, folder)]

    def _file(self, text: str, name: str, folder: Path, chain: Chain) -> list[Source]:
        path, selector = _path_and_selector(text, folder)
        name = name or (path.absolute().parent.name if path.stem == "__init__" else path.stem)
        name = name.lstrip(".")
        if self._skips(name, text, str(path), path.name):
            self.unread = True
            return [Skipped(name)]
        if path.resolve() in chain:
            raise Loop.through([*chain[chain.index(path.resolve()) :], path.resolve()])
        if len(chain) >= DEEPEST_INCLUSION:
            raise Loop(f"is inside more files than the limit of {DEEPEST_INCLUSION}", path=path)
        try:
            return self._read(path, selector, name, (*chain, path.resolve()))
        except Loop:
            raise
        except InputError as error:
            self.unread = True
            return [Broken(name, error)]

    def _read(self, path: Path, selector: str, name: str, chain: Chain) -> list[Source]:
        _check_is_file(path)
        if path.suffix.lower() == ".py":
            return [PythonFile(name, path, selector)]
        content = _parsed(path)
        if isinstance(content, Document) and is_config(content.value):
            return [self._listed(each, chain) for each in read_config(content, selector)]
        if selector:
            raise InputError(f"has no part named '{selector}'", path=path, remedy="Leave that off.")
        if isinstance(content, Document):
            return [SpecFile(name, content)]
        folder = path.resolve().parent
        found = [each for e in content.sources for each in self._entry(e, folder, path, chain)]
        return [PlanFile(name, path, content, distinguish(found))]

    def _entry(
        self, entry: SourceEntry, folder: Path, plan: Path | None, chain: Chain
    ) -> list[Source]:
        if entry.command or entry.url:
            name = entry.name or (name_of_url(entry.url) if entry.url else _program(entry))
            server = Server(
                name, folder, origin=plan, entry=entry.model_copy(update={"name": name})
            )
            return [self._listed(server, chain)]
        expand = Expander()
        text = expand(entry.path or entry.module or "").strip()
        folder = folder / os.path.expanduser(expand(entry.cwd or ""))
        try:
            expand.check()
        except InputError as error:
            name = entry.name or Path(text).stem
            return [Skipped(name) if self._skips(name) else Broken(name, error)]
        if entry.module:
            found = self._module(text, entry.name, folder)
        else:
            found = self._file(text, entry.name, folder, chain)
        for source in found:
            if source.origin is None:
                source.origin, source.entry = plan, entry
        return found

    def _listed(self, source: Source, chain: Chain) -> Source:
        url = source.entry and source.entry.url
        if self._skips(source.name, *([url] if url else [])):
            return Skipped(source.name)
        if isinstance(source, Server) and source.entry.command:
            self._refuse_loop(source, chain)
        return source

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


def _path_and_selector(text: str, folder: Path) -> tuple[Path, str]:
    """`file` or `file:name`. A colon may also be part of a file's name, or follow a drive."""
    split = re.fullmatch(r"(.+?\.\w{2,6}):(.+)", text)
    whole = folder / os.path.expanduser(text)
    if split and not os.path.exists(whole):
        return folder / os.path.expanduser(split[1]), split[2]
    return whole / "__init__.py" if os.path.isfile(whole / "__init__.py") else whole, ""


def _check_is_file(path: Path) -> None:
    if os.path.isdir(path):
        raise InputError("is a folder", path=path, remedy="Name the files in it.")
    if not os.path.exists(path):
        beside = os.listdir(path.parent) if os.access(path.parent / ".", os.R_OK | os.X_OK) else []
        close = nearest(path.name, beside, 1, cutoff=0.7)
        remedy = f"Did you mean '{path.with_name(close[0])}'?" if close else "Check the path."
        raise InputError("there is no such file", path=path, remedy=remedy)


def _parsed(path: Path) -> Document | Plan:
    """A plan, or the document of a config or of specs."""
    text = read_text(path)
    # YAML is slow to parse, so a file whose top-level keys are a plan's is parsed only as one.
    outline = dict.fromkeys(_TOP_KEY.findall(text))
    document = None if _is_plan(outline) else parse_document(text, path)
    if document is None or _is_plan(document.value):
        from toolhone.plan.file import parse_plan

        return parse_plan(text, path)
    if is_config(document.value) or holds_specs(document.value):
        return document
    raise _unrecognised(document)


def _is_plan(value: object) -> bool:
    if not isinstance(value, dict) or not value or "tools" in value:
        return False
    from toolhone.plan import is_plan

    return is_plan(value)


def _unrecognised(document: Document) -> InputError:
    remedy = "Give a list of tools, an MCP config with 'mcpServers', or a plan."
    if not document.value:
        return document.error("is empty", remedy=remedy)
    keys: Sequence[str] = list(document.value) if isinstance(document.value, dict) else ()
    for key in keys:
        if close := nearest(key, _TOP_KEYS, 1, cutoff=0.75):
            advice = f"Did you mean '{close[0]}'?" if close[0] != key else remedy
            return document.error(f"'{key}' is not understood here", key, remedy=advice)
    return document.error("holds no tools, servers or plan", remedy=remedy)
