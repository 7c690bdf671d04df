"""The text that explains a merged tool's members, in no particular language."""

from collections.abc import Collection, Mapping, Sequence

from toolhone.plan.edits import Merge
from toolhone.plan.merging.member import Member


def member_lines(edit: Merge, members: Sequence[Member], always: Collection[str]) -> str:
    """A line for each selector value: what it does, then the parameters that it adds.

    The parameters come last, because a small model takes `value(a, b)` for a tool to call.
    """
    lines = []
    for member in members:
        text = " ".join(edit.explain.get(member.value, member.tool.spec.description).split())
        own = [
            name if name in member.required else f"{name}?"
            for name in member.parameters
            if name not in always
        ]
        takes = f" [{', '.join(own)}]" if own and edit.style != "parameters" else ""
        lines.append(f"{member.value}: {text}".removesuffix(": ") + takes)
    return "\n".join(lines)


def by_value(texts: Mapping[str, str], *, always_label: bool = False) -> str:
    """Each distinct text once, with its selector values when the texts differ."""
    values: dict[str, list[str]] = {}
    for value, text in texts.items():
        if text:
            values.setdefault(text, []).append(value)
    if len(values) == 1 and not always_label:
        return next(iter(values))
    return " ".join(f"[{', '.join(listed)}] {text}" for text, listed in values.items())
