"""A task, the file that holds tasks, and what a plan may learn from them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from toolhone.core import Catalog
from toolhone.core.call import parse_arguments
from toolhone.core.errors import ArgumentError, InputError, nearest
from toolhone.core.jsontext import Json
from toolhone.core.names import without_accents
from toolhone.evals.case_files import Row, check_version, operation_named, split_named
from toolhone.evals.cases import FROM_A_TASK, Case, ExpectedCall, Split, chosen_cases, split_cases
from toolhone.files.document import find_key, fold_key, read_document
from toolhone.text.words import key_words

_SHAPE = '{"id": "...", "turns": [{"query": "...", "calls": [{"name": "...", "arguments": {}}]}]}'
_WORDS_THAT_STAND_ALONE = 4
_STRAIGHT = str.maketrans("‘’´“”‑–−", "'''\"\"---")
# Not within a longer number, a fraction or a time.
_APART = r"(?<!\w)(?<!\d[.,'/:])"
_NUMBER = re.compile(
    _APART + r"(?P<whole>[1-9]\d{0,2}(?P<mark>[.,' ])\d{3}(?:(?P=mark)\d{3})*|\d+)"
    r"(?:(?!(?P=mark))[.,'](?P<decimals>\d+))?(?![.,']?\d)"
)
# Nor after a minus sign.
_NUMBER_STARTS = _APART + r"(?<!(?<!\w)[-.])(?<!(?<!\w)-[$€£])"
_NUMBER_ENDS = r"(?![.,'/:e]?\d|k\b| (?:thousand|million|billion|mil|millon|millones)\b)"
# The keys that decide whether an attempt passes, and what else people write for them.
_LOOKALIKES = {
    "answer": "answer outputs expectedanswer respuesta",
    "calls": "calls toolcalls llamadas",
    "arguments": "arguments args parameters argumentos",
}


class Turn(NamedTuple):
    """A request, one right way to answer it, and the texts that the answer must hold."""

    query: str
    calls: tuple[tuple[str, Json], ...] = ()
    answer: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Task:
    """`answer` may come in any turn. `row.fields` is the task as its file has it."""

    id: str
    turns: tuple[Turn, ...]
    row: Row = field(repr=False)
    answer: tuple[str, ...] = ()
    split: Split | None = None
    needs: tuple[str, ...] = ()
    """Operations that must have run, for a task whose state cannot be seen."""

    @cached_property
    def case(self) -> Case:
        """Its first request, by which it is split and sampled as a case would be."""
        return Case(self.turns[0].query, split=self.split)

    @property
    def slip(self) -> str | None:
        """A key that seems meant as one that is missing. It may also be the environment's."""
        turns = _get(self.row.fields, "turns") or []
        places: list[tuple[Json, tuple[str, ...]]] = [(self.row.fields, ("answer", "outputs"))]
        for turn in turns:
            places += [(turn, ("answer",)), (turn, ("calls",))]
            places += [(call, ("arguments", "args")) for call in _get(turn, "calls") or []]
        for fields, (meant, *others) in places:
            for key in () if find_key(fields, meant, *others) else fields:
                if nearest(fold_key(key), _LOOKALIKES[meant].split(), 1, cutoff=0.8):
                    return (
                        f"Its key '{key:.80}' is not checked. Did you mean '{meant}'? "
                        f"If it is for the environment, put an empty '{meant}' beside it."
                    )
        return None

    @property
    def unread_keys(self) -> list[str]:
        """Those of its turns that only an environment could use."""
        turns = _get(self.row.fields, "turns") or []
        return [key for turn in turns for key in turn if fold_key(key) not in Turn._fields]

    def unsaid(self, answers: Sequence[str]) -> list[str]:
        """The required texts that these answers, one for each turn, do not hold."""
        owed = [(self.answer, "\n".join(answers))]
        owed += [(turn.answer, said) for turn, said in zip(self.turns, answers, strict=True)]
        return [text for texts, said in owed for text in texts if not _holds(said, text)]


def _holds(answer: str, text: str) -> bool:
    """Whole words and whole numbers only: none of 42, 4.5, 4,000 and -4 holds 4."""
    wanted, said = _plain(text), _plain(answer)
    pattern = re.escape(wanted)
    if wanted[0].isalnum():
        pattern = (_NUMBER_STARTS if wanted[0].isdigit() else r"(?<![a-z0-9])") + pattern
    if wanted[-1].isalnum():
        pattern += _NUMBER_ENDS if wanted[-1].isdigit() else r"(?![a-z0-9])"
    return bool(re.search(pattern, said))


def _plain(text: str) -> str:
    bare = without_accents(text.casefold().translate(_STRAIGHT))
    # Numbers first, so that those on separate lines stay apart.
    return " ".join(_NUMBER.sub(_plain_number, bare).split()) or text


def _plain_number(found: re.Match[str]) -> str:
    """2.500,50, 2,500.5 and 2 500'5 are all 2500.5."""
    whole, decimals = re.sub(r"\D", "", found["whole"]), (found["decimals"] or "").rstrip("0")
    return f"{whole}.{decimals}" if decimals else whole


def read_tasks(path: str | Path) -> list[Task]:
    """Read JSON Lines, or a JSON or YAML list, alone or under `tasks`."""
    tasks: dict[str, Task] = {}
    for number, row in enumerate(_rows(Path(path)), 1):
        task = _task(row, number)
        if tasks.setdefault(task.id, task) is not task:
            raise row.error(f"two tasks have the id '{task.id:.80}'", "Give each its own.")
    if not tasks:
        raise InputError("holds no tasks", path=path, remedy=f"Write one per line: {_SHAPE}.")
    return list(tasks.values())


def _rows(path: Path) -> Iterator[Row]:
    document = read_document(path)
    value, steps = document.value, []
    if (
        isinstance(value, dict)
        and not find_key(value, "turns")
        and (key := find_key(value, "tasks"))
    ):
        check_version(Row(path, 1, value), value.get("version"))
        value, steps = value[key], [key]
    if isinstance(value, list):
        for index, fields in enumerate(value):
            if fields not in (None, {}):
                yield Row(path, partial(document.line, *steps, index), fields)
    elif value is not None:
        yield Row(path, partial(document.line, *steps), value)


def _get(fields: Any, *names: str) -> Any:
    key = find_key(fields, *names) if isinstance(fields, dict) else None
    return None if key is None else fields[key]


def _task(row: Row, number: int) -> Task:
    turns = _get(row.fields, "turns")
    check_version(row, _get(row.fields, "version"))
    if not (isinstance(turns, list) and turns):
        raise row.error("this task has no 'turns'", f"Write {_SHAPE}.")
    given = _get(row.fields, "id")
    answer = _texts(row, _get(row.fields, "answer", "outputs"))
    return Task(
        id=f"#{number}" if given is None else str(given),
        turns=tuple(_turn(row, turn, at, bool(answer)) for at, turn in enumerate(turns, 1)),
        row=row,
        answer=answer,
        split=split_named(row, _get(row.fields, "split")),
    )


def _turn(row: Row, fields: Any, number: int, answered: bool) -> Turn:
    query, calls = _get(fields, "query"), _get(fields, "calls")
    if not (isinstance(query, str) and query.strip()):
        raise row.error(f"turn {number} has no request", "Give its text as 'query'.")
    answer = _texts(row, _get(fields, "answer"))
    if calls is None and (answer or answered):
        calls = []
    if not isinstance(calls, list):
        remedy = "List the calls that do it right, or write [] for none."
        raise row.error(f"turn {number} has no 'calls'", remedy)
    return Turn(query.strip(), tuple(_call(row, call, number) for call in calls), answer)


def _call(row: Row, fields: Any, turn: int) -> tuple[str, Json]:
    remedy = 'Write {"name": "...", "arguments": {"parameter": value}}.'
    name = _get(fields, "name")
    if not (isinstance(name, str) and name.strip()):
        raise row.error(f"a call of turn {turn} has no 'name'", remedy)
    try:
        return name.strip(), parse_arguments(name, _get(fields, "arguments", "args"))
    except ArgumentError:
        problem = f"the arguments of {name:.80} in turn {turn} are not an object"
        raise row.error(problem, remedy) from None


def _texts(row: Row, value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [] if value is None else [value]
    if any(isinstance(item, bool) or not isinstance(item, str | int | float) for item in items):
        remedy = "Give the text that the answer must hold, in quotes, or a list of such texts."
        raise row.error(f"{value!r:.80} is not an 'answer'", remedy)
    texts = (item if isinstance(item, str) else str(item).removesuffix(".0") for item in items)
    return tuple(filter(None, map(str.strip, texts)))


def chosen_tasks(tasks: Sequence[Task], split: Split | None, limit: int | None) -> list[Task]:
    """A stable sample of one split, or of all the tasks, in the file's order."""
    try:
        return tasks_in(tasks, chosen_cases([task.case for task in tasks], split, limit))
    except InputError:
        raise InputError(f"no task falls in the {split} split", remedy="Add more tasks.") from None


def tasks_in(tasks: Sequence[Task], cases: Sequence[Case]) -> list[Task]:
    """Those whose `case` is one of these, in the file's order."""
    chosen = set(map(id, cases))
    return [task for task in tasks if id(task.case) in chosen]


def train_and_held_out(tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    train, dev, test = split_cases(task.case for task in tasks)
    return tasks_in(tasks, train), tasks_in(tasks, dev + test)


def solved_requests(tasks: Sequence[Task], catalog: Catalog | None) -> list[Case]:
    """Each request that can be read alone, with the operations that answer it in order."""
    cases = []
    for task in tasks:
        for at, turn in enumerate(task.turns):
            names = [operation_named(task.row, name, catalog) for name, _ in turn.calls]
            stands_alone = not at or len(key_words(turn.query)) >= _WORDS_THAT_STAND_ALONE
            if names and stands_alone:
                steps = tuple(name for name, _ in groupby(names))
                values = (
                    ExpectedCall(name, {key: [value] for key, value in arguments.items()})
                    for name, (_, arguments) in zip(names, turn.calls, strict=True)
                )
                cases.append(Case(turn.query, steps, arguments=tuple(values), labels=FROM_A_TASK))
    return cases
