"""Turns one designed tool into edits, or says why it cannot stand."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from pydantic import ValidationError

from toolhone.core import Tool, rent
from toolhone.core.errors import InputError
from toolhone.core.names import is_portable, split_words
from toolhone.core.risk import DESTRUCTIVE_VERBS, READ_VERBS, Risk, risk_of
from toolhone.core.secrets import redact
from toolhone.core.spec import declaration
from toolhone.curate.designer.answer import DesignedTool
from toolhone.curate.merge import measured, selector_for
from toolhone.curate.settings import Limits
from toolhone.plan.edits import Describe, Edit, Merge, Rename
from toolhone.plan.operations import described
from toolhone.text.facts import is_for_good
from toolhone.text.language import language_of
from toolhone.text.vocabulary import action_of

_IDENTIFIER = re.compile(
    r"https?://[^\s'\")]*\w|[\w.+-]+@\w+(?:\.\w+)+|(?<![\w.])[A-Za-z]\w*(?:_[A-Za-z0-9]+)+"
    r"|\b[a-z]+(?:[A-Z][a-z]+)+\b"
)
_LIMITS = {
    "operations": "it has more than {limits.operations} operations",
    "parameters": "it has more than {limits.parameters} parameters, the selector included",
    "description": "its description and explanations are over {limits.description_bytes} bytes",
    "shape": 'an operation marked "alone" cannot share a tool',
}


class Refused(Exception):
    """Why a designed tool cannot stand, for the designer to read."""


@dataclass(frozen=True)
class Checks:
    """
    Attributes:
        tools: The operations to design.
        taken: Every name that is in use, theirs included.
        reason: What each edit is marked with.
    """

    tools: Mapping[str, Tool]
    taken: Collection[str]
    limits: Limits
    reason: str
    apart: Collection[Collection[str]] = ()

    def edits(self, tool: DesignedTool) -> list[Edit]:
        """Raises Refused."""
        if problem := next(self._problems(tool), None):
            raise Refused(problem)
        try:
            return [self._merge(tool)] if tool.operations[1:] else self._single(tool)
        except InputError as error:
            raise Refused(error.problem) from None
        except ValidationError as error:
            raise Refused(error.errors()[0]["msg"]) from None

    def _problems(self, tool: DesignedTool) -> Iterator[str]:
        if unknown := [name for name in tool.names if name not in self.tools]:
            yield f"{unknown[0]} is not one of your operations"
        if not is_portable(tool.name):
            yield "a name has up to 64 letters, digits, _ and -, and starts with a letter"
        if tool.name in self.taken and tool.name not in tool.names:
            yield "its name is another operation's"
        if not tool.description.strip():
            yield "it has no description"
        members = [self.tools[name] for name in tool.names]
        if len({(each.source, risk_of(each.spec).risk) for each in members}) > 1:
            yield "its operations differ in risk class or in source"
        if any(len(set(tool.names).intersection(names)) > 1 for names in self.apart):
            yield "the user keeps two of its operations apart"
        if tool.name not in tool.names or members[1:]:
            yield from _dishonesty(tool.name, members)
        if redact(text := tool.model_dump_json()) != text:
            yield "it holds a secret"
        language = language_of(_prose(each.spec.description) for each in members)
        written = language_of(map(_prose, tool.texts), language)
        if written is not language and any(each.spec.description.strip() for each in members):
            yield "it is not in the language of its operations' descriptions"

    def _single(self, tool: DesignedTool) -> list[Edit]:
        [member] = tool.operations
        operation = self.tools[member.name]
        if member.renamed:
            raise Refused("only a tool with several operations can rename parameters")
        text = " ".join(filter(None, (tool.description, member.explain)))
        edit = Describe(
            describe=member.name, description=text, parameters=tool.parameters, reason=self.reason
        )
        spec = described(operation, edit).spec
        edits: list[Edit] = [edit.stamped(rent([spec]) - rent([operation.spec]))]
        if tool.name != member.name:
            rename = Rename(rename=member.name, to=tool.name, reason=self.reason)
            edits.append(rename.stamped(rent([replace(spec, name=tool.name)]) - rent([spec])))
        return edits

    def _merge(self, tool: DesignedTool) -> Merge:
        members = {member.value.strip(): member for member in tool.operations}
        if not len(members) == len(set(tool.names)) == len(tool.names) or "" in members:
            raise Refused("each operation needs a `value` of its own")
        if tool.several and risk_of(self.tools[tool.names[0]].spec).risk is not Risk.READ:
            raise Refused("only reads can be `several`")
        shown = set()
        for member in tool.operations:
            own = self.tools[member.name].spec.parameters
            if unknown := member.renamed.keys() - own.keys():
                raise Refused(f"{member.name} has no parameter '{min(unknown)}' to rename")
            shown |= {member.renamed.get(name, name) for name in own}
        selector = tool.selector.strip() or self._selector
        if selector in shown or not all(map(is_portable, [selector, *shown - self._parameters])):
            raise Refused("the selector and each renamed parameter need a plain name of their own")
        if unknown := tool.parameters.keys() - shown - {selector}:
            raise Refused(f"it has no parameter '{min(unknown)}' to write a note for")
        edit = Merge(
            merge=tool.name,
            description=tool.description,
            selector=selector,
            members={value: member.name for value, member in members.items()},
            explain={value: member.explain for value, member in members.items()},
            renamed={member.name: member.renamed for member in tool.operations if member.renamed},
            parameters={name: note for name, note in tool.parameters.items() if name in shown},
            several=tool.several,
            reason=self.reason,
        )
        if isinstance(merge := measured(edit, self.tools, self.limits), str):
            raise Refused(_LIMITS[merge].format(limits=self.limits))
        return merge

    def unknown_names(self, text: str, shown: Collection[str]) -> list[str]:
        """The tools and addresses that a text mentions, and neither `shown` nor a source has."""
        found = (name for name in _IDENTIFIER.findall(text) if name not in shown)
        return [name for name in found if name not in self._words]

    @cached_property
    def _words(self) -> set[str]:
        specs = " ".join(declaration(tool.spec) for tool in self.tools.values())
        said = set(_IDENTIFIER.findall(specs.replace("\\n", " ")))
        return said - self.tools.keys() | self._parameters

    @cached_property
    def _parameters(self) -> set[str]:
        return {name for tool in self.tools.values() for name in tool.spec.parameters}

    @cached_property
    def _selector(self) -> str:
        return selector_for([tool.spec for tool in self.tools.values()])


def _prose(text: str) -> str:
    return _IDENTIFIER.sub(" ", text)


def _dishonesty(name: str, members: Collection[Tool]) -> Iterator[str]:
    """A person approves a call by its tool's name."""
    words = split_words(name)
    verbs = {word for word in words if action_of(word)}
    for member in members:
        own, risk = split_words(member.original_name), risk_of(member.spec).risk
        # A tool that is a write only for want of a hint may keep a verb that reads.
        if risk is not Risk.READ and verbs and verbs <= READ_VERBS and _sounds_like_a_write(member):
            yield f"its name has only a verb that reads, and {member.spec.name} is not a known read"
        erases = not DESTRUCTIVE_VERBS.isdisjoint(own) or is_for_good(member.spec.description)
        verb = next((word for word in own if action_of(word)), own[0] if own else "")
        says_so = not DESTRUCTIVE_VERBS.isdisjoint(words) or (
            verb in words and DESTRUCTIVE_VERBS.isdisjoint(own)
        )
        if risk is Risk.DESTRUCTIVE and erases and not says_so:
            yield f"its name must say that {member.spec.name} deletes or cannot be undone"


def _sounds_like_a_write(member: Tool) -> bool:
    verb = next((word for word in split_words(member.original_name) if action_of(word)), None)
    declared = member.spec.hints.read_only is False or member.spec.hints.destructive
    return verb not in READ_VERBS and bool(verb or declared or len(member.spec.parameters))
