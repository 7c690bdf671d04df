"""Rung 4: finds tools that another seems to cover. Only the plan's author can confirm it."""

import re
from collections.abc import Iterable, Mapping

from toolhone.core import Tool, ToolSpec, rent
from toolhone.core.names import split_words
from toolhone.core.risk import risk_of
from toolhone.families.collisions import bare_schema
from toolhone.plan.edits import Absorb
from toolhone.text.sentences import summary_of
from toolhone.text.vocabulary import FUNCTION_WORDS
from toolhone.text.words import terms

DEPRECATED = re.compile(r"\b(?:deprecated|obsolete|obsolet[oa]|en desuso)\b", re.I)
_JOINING = ("and", "with", "y", "con")


def absorb_candidates(
    tools: Mapping[str, Tool], pairs: Iterable[tuple[str, str, float]]
) -> list[Absorb]:
    """Proposals, none accepted. `pairs` are the tools that are described alike."""
    found: dict[str, Absorb] = {}
    survivors: set[str] = set()

    def propose(old: Tool, new: Tool, reason: str) -> None:
        name, into = old.spec.name, new.spec.name
        free = name not in found and name not in survivors and into not in found
        if free and old.source == new.source and _covers(new.spec, old.spec):
            edit = Absorb(absorb=name, into=into, accepted=False, reason=reason)
            found[name] = edit.stamped(-rent([old.spec]))
            survivors.add(into)

    by_given_name = {(tool.source, tool.original_name): tool for tool in tools.values()}
    for tool in tools.values():
        if notice := DEPRECATED.search(tool.spec.description):
            for word in re.findall(r"[\w-]+", tool.spec.description[notice.end() :]):
                if (heir := by_given_name.get((tool.source, word))) and heir is not tool:
                    propose(
                        tool, heir, "deprecated in favour of it, which takes the same arguments"
                    )
    for one, other, _ in pairs:
        if one not in tools or other not in tools:
            continue
        for old, new in ((tools[one], tools[other]), (tools[other], tools[one])):
            if _says_all(new.spec, old.spec) and not _is_a_part(new.spec, old.spec):
                propose(old, new, "it takes the same arguments and claims all that this one does")
    return list(found.values())


def _covers(new: ToolSpec, old: ToolSpec) -> bool:
    """Whether every call to `old` is a valid call to `new`, of the same risk."""
    wide, narrow = bare_schema(new), bare_schema(old)
    offered = wide.get("properties", {})
    return (
        risk_of(new).risk is risk_of(old).risk
        and set(new.required) <= set(old.required)
        and wide.get("$defs") == narrow.get("$defs")
        and all(offered.get(name) == shape for name, shape in narrow.get("properties", {}).items())
    )


def _says_all(new: ToolSpec, old: ToolSpec) -> bool:
    """Whether `new` has every word of the other's name and nearly all of its description."""
    text = f"{new.name} {new.description}"
    claims = set(terms(old.description))
    covered = bool(claims) and len(claims & set(terms(text))) >= 0.9 * len(claims)
    # A name's words are not stemmed, since "followers" are not "following".
    return covered and _singulars(old.name) - FUNCTION_WORDS <= _singulars(text)


def _is_a_part(new: ToolSpec, old: ToolSpec) -> bool:
    """`get_product_price` has all the words of `get_product`, and gives less."""
    own, theirs = _singulars(new.name), _singulars(old.name)
    added = own - _singulars(f"{old.name} {old.description}")
    narrowed = (added - FUNCTION_WORDS) & _singulars(summary_of(new.description))
    return theirs < own and bool(narrowed) and added.isdisjoint(_JOINING)


def _singulars(text: str) -> set[str]:
    return {word.removesuffix("s") for word in split_words(text)}
