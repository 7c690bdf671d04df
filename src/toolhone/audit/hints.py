"""Checks the hints that clients approve calls by."""

from collections.abc import Iterator

from toolhone.audit.catalog import Subject
from toolhone.audit.findings import Observation, counted
from toolhone.core.names import split_words
from toolhone.core.risk import DESTRUCTIVE_VERBS, READ_VERBS, WRITE_VERBS, Risk, risk_of

_VERBS = READ_VERBS | WRITE_VERBS | DESTRUCTIVE_VERBS


def missing_hints(subject: Subject) -> Iterator[Observation]:
    for source, tools in subject.by_source.items():
        bare = [t for t in tools if t.spec.hints.read_only is t.spec.hints.destructive is None]
        if not bare:
            continue
        message = (
            f"{subject.opening(source)}No hint says whether {len(bare):,} of "
            f"{counted(len(tools), 'tool')} read or write"
        )
        fix = (
            "Declare readOnlyHint or destructiveHint at the source, or with 'annotate' in a plan. "
            "Until then every call needs approval, and --read-only allows none of them."
        )
        if risky := [tool for tool in bare if risk_of(tool.spec).risk is Risk.DESTRUCTIVE]:
            message += f"; {subject.labels(risky)} may destroy data."
            yield Observation("warning", bare, message, fix, len(risky) / 2 + len(bare) / 10)
        else:
            yield Observation("info", bare, f"{message}.", fix, len(bare) / 10)


def doubtful_hints(subject: Subject) -> Iterator[Observation]:
    for source, tools in subject.by_source.items():
        found = [
            tool
            for tool in tools
            if tool.spec.hints.read_only
            and (
                tool.spec.hints.destructive or _first_verb(subject.name(tool)) in DESTRUCTIVE_VERBS
            )
        ]
        if found:
            message = (
                f"{subject.opening(source)}Declared read-only, but destructive by name or by "
                f"another hint: {subject.labels(found)}."
            )
            fix = "Correct the hint: a read-only tool runs without approval."
            yield Observation("warning", found, message, fix, 5 * len(found))


def _first_verb(name: str) -> str:
    return next((word for word in split_words(name) if word in _VERBS), "")
