"""What a promptfoo test asks, and which tools it expects."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.files.document import read_document
from toolhone.files.text import read_text
from toolhone.schema.walk import lookup

FILE = "file://"
_DATA = (".json", ".jsonl", ".yaml", ".yml")
_CODE = re.compile(r"\.(py|[cm]?js|ts|sh|rb)(:[\w.]+)?$|^exec:|^(?!file:)\w+://")
_MEDIA = re.compile(r"\.(pdf|png|jpe?g|gif|webp|mp[34]|wav)$", re.I)
_ALL_NEEDED = ("equals", "contains", "icontains", "contains-all", "icontains-all")
_ONE_NEEDED = ("contains-any", "icontains-any")
_OF_TOOLS = (
    "tool-call-f1",
    "trajectory:tool-used",
    "trajectory:tool-sequence",
    "trajectory:tool-args-match",
)
_TYPED_CELL = re.compile(
    r"(trajectory:[\w-]+|(?:not-)?(?:tool-call-f1|equals|i?contains(?:-[a-z]+)?|javascript|python"
    r"|fn|eval|grade|llm-rubric|similar|regex|starts-with|latency|cost|is-[\w-]+))"
    r"(?:\([\d.]+\))?(?::\s*(.*))?",
    re.S,
)
_NAME_IN_CODE = re.compile(r"""\bname["'\]]*\s*===?\s*(["'])([\w.:-]+)\1""")
_MOST_REQUESTS = 10_000

KnownFields = Callable[[list[str]], dict[str, str]]


@dataclass(frozen=True)
class Suite:
    """What a config gives each of its tests. An InputError of its own has no place yet."""

    folder: Path
    prompts: tuple[Any, ...] = ()
    """Each is a template, a list of messages, or None if a program makes it."""
    defaults: Json = field(default_factory=dict)
    config: Json = field(default_factory=dict)

    def under(self, config: Json, folder: Path) -> "Suite":
        """For the tests of a file, which may be a config itself or be included by this one."""
        defaults = _loaded(config.get("defaultTest"), folder)
        return Suite(
            folder if config or not self.config else self.folder,
            tuple(_prompts(config.get("prompts"), folder)) or self.prompts,
            defaults if isinstance(defaults, dict) else self.defaults,
            config or self.config,
        )

    def in_scenario(self, shared: Json) -> "Suite":
        variables = self._variables(shared)
        assertions = [*as_list(self.defaults.get("assert")), *as_list(shared.get("assert"))]
        return replace(self, defaults=self.defaults | {"vars": variables, "assert": assertions})

    @property
    def warning(self) -> str | None:
        if self.prompts[:1] == (None,):
            return "a program makes its 'prompts', so each request is a test's variable alone"
        # Rewordings of one test would fall on both sides of the split.
        return "only the first of its 'prompts' is used" if self.prompts[1:] else None

    def cases(self, test: Json, known: KnownFields) -> list[Json]:
        """The fields of a case for each request: promptfoo runs a test for every item of a list."""
        variables = self._variables(test)
        metadata = _mapping(test, "metadata")
        keys = known([*metadata, *variables])
        keys.pop("version", None)
        labels = {key for name, key in keys.items() if name != "query"}
        options = {**_mapping(self.defaults, "options"), **_mapping(test, "options")}
        cases = []
        for chosen in _combinations(variables, labels, options.get("disableVarExpansion", False)):
            values = {key: _loaded(value, self.folder) for key, value in chosen.items()}
            values = {key: _filled(value, values, is_lenient=True) for key, value in values.items()}
            fields = {name: (metadata | values)[key] for name, key in keys.items()}
            if not re.match(r"\s*\[\s*\{", str(fields.get("history"))):
                fields.pop("history", None)  # text for the prompt to quote
            free = [value for key, value in values.items() if key not in labels]
            fields |= self._asked(fields, values, free, options)
            if not fields.keys() & {"expected", "any_of"}:
                fields |= _labels(list(self._assertions(test, options)), values)
            cases += [fields] * (fields not in cases)
        return cases

    def _variables(self, test: Json) -> Json:
        variables: Json = {}
        for given in (*as_list(self.defaults.get("vars")), *as_list(test.get("vars"))):
            if isinstance(given, str) and given.endswith(_DATA):
                given = _loaded(FILE + given.removeprefix(FILE), self.folder)
            if not isinstance(given, dict):
                raise InputError("'vars' must be a mapping of names to values")
            variables |= given
        return variables

    def _asked(self, fields: Json, values: Json, free: list[Any], options: Json) -> Json:
        # A test that shares no variable with the prompt can only mean its own `query`.
        is_apart = "query" in fields and not any(name in str(self.prompts[:1]) for name in values)
        if not self.prompts or self.prompts[0] is None or is_apart:
            asked = fields.get("query", free[0] if len(free) == 1 and not self.prompts else None)
            asked = _checked(asked)
        else:
            asked = _filled(self.prompts[0], values)
        if isinstance(asked, str) and re.match(r"\s*\[\s*\{", asked) and '"role"' in asked:
            asked = _messages(asked, self.prompts[0] if self.prompts else None, values)
        if isinstance(asked, str):
            return {"query": f"{options.get('prefix', '')}{asked}{options.get('suffix', '')}"}
        if not isinstance(asked, list):
            return {"query": asked}
        said = [each for each in asked if isinstance(each, dict)]
        said = [each for each in said if each.get("role") not in ("system", "developer")]
        if not said or said[-1].get("role") != "user":
            raise InputError("the prompt does not end with a user's message", remedy="Add one.")
        return {
            "query": text_of(said[-1].get("content")),
            "history": said[:-1] or fields.get("history"),
        }

    def _assertions(self, test: Json, options: Json) -> Iterator[Json]:
        inherited = None if options.get("disableDefaultAsserts") else self.defaults.get("assert")
        pending = [*as_list(inherited), *as_list(test.get("assert"))]
        for _ in range(_MOST_REQUESTS):
            if not pending:
                return
            each = _loaded(pending.pop(0), self.folder)
            if isinstance(each, dict) and isinstance(each.get("$ref"), str):
                pending.insert(0, self._referred(each["$ref"]))
            elif isinstance(each, dict) and each.get("type") == "assert-set":
                pending[:0] = as_list(each.get("assert"))
            elif isinstance(each, list):
                pending[:0] = each
            elif isinstance(each, dict):
                value = each.get("value")
                is_label = each.get("type") in (*_OF_TOOLS, *_ALL_NEEDED, *_ONE_NEEDED)
                value = _loaded(value, self.folder) if is_label else value
                yield {"transform": options.get("transform")} | each | {"value": value}
        raise InputError("an assertion refers to itself", remedy="Remove the '$ref'.")

    def _referred(self, pointer: str) -> Any:
        file, _, steps = pointer.partition("#")
        found = _loaded(FILE + file.removeprefix(FILE), self.folder) if file else self.config
        if (found := lookup(found, f"#{steps}")) is None:
            raise InputError(f"'{pointer}' refers to nothing", remedy="Correct the '$ref'.")
        return found


def is_test(entry: object) -> bool:
    return isinstance(entry, dict) and (
        "vars" in entry or ("assert" in entry and "query" not in entry)
    )


def from_row(cells: dict[str, str]) -> Json:
    """A table's row, whose columns are variables unless they start with `__`. Its label wins."""
    test: Json = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for name, cell in cells.items():
        typed = _TYPED_CELL.fullmatch(cell)
        if not name.startswith("__"):
            test["vars"][name] = cell
        elif name.startswith("__expected") and (cell or name == "__expected"):
            kind, value = (typed[1], typed[2]) if typed else ("equals", cell)
            test["assert"].append({"type": kind, "value": value})
            if kind in (*_OF_TOOLS, *_ALL_NEEDED, *_ONE_NEEDED):
                test["options"]["disableDefaultAsserts"] = True
        elif name.startswith("__metadata:"):
            test["metadata"][name.partition(":")[2]] = cell
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = cell
    return test


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _mapping(holder: Json, key: str) -> Json:
    return value if isinstance(value := holder.get(key), dict) else {}


def text_of(content: Any) -> Any:
    """A message's content, which may be a list of parts."""
    if not isinstance(content, list):
        return content
    parts = [part.get("text") if isinstance(part, dict) else part for part in content]
    return "\n".join(part for part in parts if isinstance(part, str))


@dataclass(frozen=True)
class _Unread:
    """What only promptfoo can make, which is an error if the request needs it."""

    reference: str

    def __str__(self) -> NoReturn:
        remedy = "Write its text in the test, or in a text file."
        raise InputError(f"'{self.reference}' is a program or no text", remedy=remedy)


def _checked(value: Any) -> Any:
    return str(value) if isinstance(value, _Unread) else value


def _loaded(value: Any, folder: Path) -> Any:
    if not (isinstance(value, str) and value.startswith(FILE)):
        return value
    path = folder / value.removeprefix(FILE)
    if _CODE.search(value) or _MEDIA.search(value):
        return _Unread(value)
    return read_document(path).value if path.suffix.lower() in _DATA else read_text(path).strip()


def files_named(pattern: str, folder: Path) -> list[Path]:
    named = folder / pattern.removeprefix(FILE)
    return sorted(named.parent.glob(named.name)) or [named]


def _prompts(given: Any, folder: Path) -> Iterator[Any]:
    # A mapping goes from each prompt's file to its label.
    for each in list(given) if isinstance(given, dict) else as_list(given):
        each = each.get("raw") or each.get("id") if isinstance(each, dict) else each
        if not isinstance(each, str) or (
            re.search(r"\s|\{\{", each) and not each.startswith((FILE, "exec:"))
        ):
            yield each
        elif _CODE.search(each):
            yield None
        elif each.startswith(FILE) or re.search(r"\.(txt|md|j2|jsonl?|ya?ml)$", each):
            for path in files_named(each, folder):
                if path.suffix.lower() in (".yaml", ".yml"):
                    yield read_document(path).value
                else:
                    text, is_several = read_text(path), path.suffix.lower() == ".txt"
                    parts = re.split(r"^---[ \t]*$", text, flags=re.M) if is_several else [text]
                    yield from filter(None, map(str.strip, parts))
        else:
            yield each


def _combinations(variables: Json, labels: set[str], is_literal: bool) -> Iterator[Json]:
    def choices(key: str, value: Any) -> list[Any]:
        is_several = isinstance(value, list) and value and isinstance(value[0], str)
        return value if is_several and key not in labels and not is_literal else [value]

    for count, values in enumerate(product(*(choices(*pair) for pair in variables.items()))):
        if count == _MOST_REQUESTS:
            problem = f"the lists in this test make more than the limit of {count:,} requests"
            raise InputError(problem, remedy="Shorten them.")
        yield dict(zip(variables, values, strict=True))


def _filled(template: Any, values: Json, *, is_lenient: bool = False) -> Any:
    """A variable's own text may hold braces that are no template, hence `is_lenient`."""
    if isinstance(template, list):
        return [_filled(each, values, is_lenient=is_lenient) for each in template]
    if isinstance(template, dict):
        return {k: _filled(each, values, is_lenient=is_lenient) for k, each in template.items()}
    if not (isinstance(template, str) and re.search(r"\{[{%]", template)):
        return template
    try:
        return _template(template).render(values)
    except InputError:
        raise
    except Exception as error:
        if is_lenient:
            return template
        remedy = "Give the test that variable, or simplify the template."
        raise InputError(f"the prompt cannot be filled in ({error})", remedy=remedy) from None


@cache
def _template(text: str) -> Any:
    """Jinja reads promptfoo's Nunjucks, but for two filters."""
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    class Missing(StrictUndefined):
        def __bool__(self) -> bool:  # type: ignore[override]
            return False

        def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
            return iter(())

    environment = SandboxedEnvironment(undefined=Missing)
    environment.filters["dump"] = lambda value: json.dumps(value, ensure_ascii=False)
    environment.filters["load"] = json.loads
    return environment.from_string(text)


def _messages(filled: str, template: Any, values: Json) -> Any:
    """A template that is JSON is filled in text by text, so that a quote in a value is safe."""
    for text, is_template in ((template, True), (filled, False)):
        try:
            parsed = json.loads(text)
        except (TypeError, ValueError):
            continue
        return _filled(parsed, values) if is_template else parsed
    raise InputError("the prompt's messages are not valid JSON", remedy="Add '| dump' to a value.")


def _labels(assertions: list[Json], values: Json) -> Json:
    """An assertion on tools outranks one on text, which may then be about the answer."""
    calls: list[Json] = []
    named, fields = [], {}
    for assertion in assertions:
        kind, value = assertion.get("type"), assertion["value"]
        if kind in _OF_TOOLS:
            calls += _calls(_filled(value, values))
        elif kind in ("javascript", "python") and not re.search(r"!|\|\||\b(or|not)\b", str(value)):
            code = value if isinstance(value, str) else ""
            if re.search(r"function|tool|output\[", code) and "arguments" not in code:
                calls += [{"name": name} for _, name in _NAME_IN_CODE.findall(code)]
        elif "argument" in str(assertion["transform"]) or isinstance(value, dict):
            continue
        elif kind in _ONE_NEEDED:
            fields["any_of"] = _checked(_filled(value, values))
        elif kind in _ALL_NEEDED:
            named += as_list(_checked(_filled(value, values)))
    if calls or any(each.get("type") == "tool-call-f1" for each in assertions):
        given = [
            {c["name"]: {k: [v] for k, v in c["args"].items()}} for c in calls if c.get("args")
        ]
        return {"expected": [call["name"] for call in calls], "arguments": given}
    if named:
        fields["expected"] = named[0] if len(named) == 1 else named
    if not fields:
        remedy = "Add a 'tool-call-f1' assertion with the tool's name, or a variable 'expected'."
        raise InputError("this promptfoo test does not name a tool", remedy=remedy)
    return fields


def asserts_on_calls(assertions: Any) -> bool:
    """Whether any of a test's assertions reads the output as tool calls, and not as text."""
    return any(
        str(each.get("type")).removeprefix("not-") == "tool-call-f1"
        or _NAME_IN_CODE.search(str(each.get("value")))
        or asserts_on_calls(each.get("assert"))
        for each in (assertions if isinstance(assertions, list) else ())
        if isinstance(each, dict)
    )


def _calls(value: Any) -> list[Json]:
    if isinstance(value := _checked(value), str):
        return [{"name": name.strip()} for name in value.split(",") if name.strip()]
    if isinstance(value, list):
        return [call for each in value for call in _calls(each)]
    if isinstance(value, dict) and "steps" in value:
        return _calls(value["steps"])
    if not (isinstance(value, dict) and isinstance(value.get("name"), str)):
        raise InputError("an assertion on tools names none", remedy="Give each tool's whole name.")
    arguments = value.get("args") or value.get("arguments")
    call = {"name": value["name"], "args": arguments if isinstance(arguments, dict) else None}
    return [] if value.get("max") == 0 else [call]
