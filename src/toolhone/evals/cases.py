"""Labelled requests, the split that keeps some unseen, and what a reader must know of them."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from toolhone.core import Catalog
from toolhone.core.catalog import Precedent
from toolhone.core.errors import InputError
from toolhone.core.names import without_accents
from toolhone.files.document import read_document
from toolhone.plan import read_plan
from toolhone.plan.file import is_plan

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")
CASES_VERSION = 1
DRAFTED = "model-labelled, drafted from descriptions"
FROM_A_TASK = "a task's own calls"

_TRAIN_SHARE = 0.5
_DEV_SHARE = 0.2
# The paired test needs six changed cases to reach p < 0.05, so fewer than this can show nothing.
MIN_TEST_CASES = 10

DRAFTED_WARNING = (
    "Cases drafted from the tools' descriptions echo their words, and so flatter the result. "
    "Review them, and add requests from real users."
)


class ExpectedCall(NamedTuple):
    """The values accepted for each argument of one call. `""` among them means optional."""

    operation: str
    accepted: Mapping[str, list[Any]]


@dataclass(frozen=True)
class Case:
    """A request and the operations it should select.

    All of `expected` are needed, and none means that no tool fits. One operation of `any_of`
    alone is equally right. `labels` says where the label came from. `history` has the role and
    the text of each message before the request.
    """

    query: str
    expected: tuple[str, ...] = ()
    any_of: tuple[str, ...] = ()
    offered: tuple[str, ...] | None = None
    arguments: tuple[ExpectedCall, ...] = ()
    split: Split | None = None
    labels: str | None = None
    history: tuple[tuple[str, str], ...] = ()

    @cached_property
    def key(self) -> str:
        """A stable hash of what was said, blind to case, accents, punctuation and spacing."""
        said = " ".join([*(text for _, text in self.history), self.query])
        bare = without_accents(said.casefold())
        words = " ".join(re.findall(r"\w+", bare)) or bare.strip()
        return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:16]

    @property
    def answers(self) -> list[frozenset[str]]:
        """Every set of operations that counts as right."""
        alternatives = [frozenset([name]) for name in self.any_of]
        if alternatives and not self.expected:
            return alternatives
        return [frozenset(self.expected), *alternatives]


class Splits(NamedTuple):
    """Train is learnt from, dev accepts or rejects an edit, and test is scored once."""

    train: list[Case]
    dev: list[Case]
    test: list[Case]

    @property
    def enough(self) -> bool:
        """Whether the test split is large enough for any claim."""
        return len(self.test) >= MIN_TEST_CASES


def split_cases(cases: Iterable[Case]) -> Splits:
    """Divide cases about 50/20/30 by the hash of the query, unless a case names its split.

    Adding cases never moves the others. Rewordings that differ only in case or punctuation stay
    together, in the most guarded split that any of them names, so that none leaks into another.
    """
    cases = list(cases)
    named: dict[str, Split] = {}
    for case in cases:
        if case.split:
            named[case.key] = max(case.split, named.get(case.key, "train"), key=SPLITS.index)
    splits = Splits([], [], [])
    for case in cases:
        splits[SPLITS.index(named.get(case.key) or _hashed_split(case))].append(case)
    return splits


def _hashed_split(case: Case) -> Split:
    point = int(case.key, 16) / 2**64
    if point < _TRAIN_SHARE:
        return "train"
    return "dev" if point < _TRAIN_SHARE + _DEV_SHARE else "test"


def sample_cases(cases: Iterable[Case], size: int | None) -> list[Case]:
    """At most `size` cases, chosen by hash: a larger sample holds every smaller one."""
    cases = list(cases)
    if size is None or size >= len(cases):
        return cases
    # The hash's leading digits chose the split, so the sample is drawn on the trailing ones.
    return sorted(cases, key=lambda case: case.key[::-1])[:size]


def chosen_cases(cases: list[Case], split: Split | None, limit: int | None) -> list[Case]:
    """A sample of one split, or of all the cases."""
    if split and not (cases := split_cases(cases)[SPLITS.index(split)]):
        raise InputError(f"no case falls in the {split} split", remedy="Add more cases.")
    return sample_cases(cases, limit)


def examples_from(cases: Iterable[Case]) -> dict[str, list[str]]:
    """The requests that ask for one operation alone, by that operation."""
    examples: dict[str, dict[str, None]] = {}
    for case in cases:
        # A reply such as "yes, do it" means nothing without its history.
        if len(case.expected) == 1 and not case.history:
            examples.setdefault(case.expected[0], {})[case.query] = None
    return {name: list(queries) for name, queries in examples.items()}


def precedents_from(cases: Iterable[Case]) -> list[Precedent]:
    """The requests that `examples_from` cannot hold: those that need several operations or none."""
    return [
        Precedent(case.query, tuple((name, {}) for name in case.expected))
        for case in cases
        if not case.history and (len(case.expected) > 1 or not (case.expected or case.any_of))
    ]


def learnt_by_plans(sources: Iterable[str]) -> set[str]:
    """The keys of the cases that shaped any plan among these sources."""
    files = (Path(source) for source in sources)
    documents = (path for path in files if path.suffix.lower() in (".yaml", ".yml", ".json"))
    plans = (path for path in documents if path.is_file() and is_plan(read_document(path).value))
    return {key for path in plans for key in read_plan(path).learnt_from}


def learnt_keys(catalog: Catalog, learnt_from: Iterable[str]) -> set[str]:
    return {*learnt_from, *(Case(each.request).key for each in catalog.solved)}


def unseen(cases: list[Case], learnt: Collection[str], notify: Callable[[str], None]) -> list[Case]:
    """Without those that a plan learnt from, which would flatter it."""
    fresh = [case for case in cases if case.key not in learnt]
    if not fresh:
        remedy = "Add others, or score them all the same with --split train."
        raise InputError("the plan learnt from every one of these requests", remedy=remedy)
    if len(fresh) < len(cases):
        notify(f"Left out {len(cases) - len(fresh)} of {len(cases)}, which the plan learnt from.")
    return fresh


def case_warnings(
    catalog: Catalog, cases: Sequence[Case], learnt_from: Collection[str] = ()
) -> list[str]:
    warnings = []
    learnt = learnt_keys(catalog, learnt_from)
    if seen := sum(case.key in learnt for case in cases):
        warnings.append(
            f"The plan learnt from {seen} of these {len(cases)} cases, which flatters it. "
            "Pass --split test to score only the held-out ones."
        )
    if any(case.labels == DRAFTED for case in cases):
        warnings.append(DRAFTED_WARNING)
    if len(cases) < MIN_TEST_CASES:
        warnings.append(f"With fewer than {MIN_TEST_CASES} cases no verdict is claimed.")
    return warnings
