"""Rung 2: a description as its author meant it to be read. No sentence is dropped."""

import inspect
import re

from toolhone.core import Catalog, ToolSpec
from toolhone.core.risk import risk_of
from toolhone.curate.constraints import lost_constraints
from toolhone.functions.signature import read_docstring
from toolhone.plan.edits import Describe
from toolhone.plan.operations import described
from toolhone.schema.validate import SchemaTool

# A note that was wrapped back to the margin would be cut in two, so such a section stays.
_ARGUMENTS = re.compile(
    r"^(?:Args|Arguments|Parameters|Argumentos|Par[aá]metros):\n"
    r"(?:[ \t]+.*(?:\n|\Z))++(?=\n|\Z|\w[\w ]*:)",
    re.M,
)
# A type in brackets is in the schema. Words there, as in "(at most 5)", are not.
_ARGUMENT_HEAD = re.compile(r"^\s*\w+(?: ?\((?: or | of |[,|] | \||[^)\s\d])*\))?:", re.M)
_HEADING_AND_ITEM = re.compile(r"^(\w[\w ]*:)\n[ \t]+(?![-*•\s])", re.M)


def tidied(spec: ToolSpec) -> Describe | None:
    """An edit that undoes a docstring's layout, or None if there is none."""
    lines = inspect.cleandoc(spec.description).splitlines()
    text, parameters = _with_arguments_moved("\n".join(line.rstrip() for line in lines), spec)
    if "```" not in text:  # in code, indentation means something
        text = re.sub(r"\n\s*\n", "\n", _HEADING_AND_ITEM.sub(r"\1 ", text))
        text = re.sub(r"\n[ \t]+(?![-*•\s])", "\n", text)
    if (text := text.strip()) == spec.description:
        return None
    reason = "moved the argument notes onto the parameters" if parameters else "removed indentation"
    edit = Describe(describe=spec.name, description=text, parameters=parameters, reason=reason)
    # A docstring stays as it is if tidying would change its guessed risk, or lose a rule.
    tool = SchemaTool(spec)
    tidy = described(tool, edit)
    if risk_of(tidy.spec).risk is not risk_of(spec).risk:
        return None
    return None if lost_constraints(Catalog([tool]), Catalog([tidy])) else edit


def _with_arguments_moved(text: str, spec: ToolSpec) -> tuple[str, dict[str, str]]:
    """A docstring's `Args:` goes only if every word of it finds an undocumented parameter."""
    if (section := _ARGUMENTS.search(text)) is None:
        return text, {}
    notes = read_docstring(f"Summary.\n\n{section[0]}").parameters
    free = {
        name
        for name, schema in spec.parameters.items()
        if isinstance(schema, dict) and not schema.get("description")
    }
    wanted = set(_ARGUMENT_HEAD.sub("", section[0]).split())
    if not notes or notes.keys() - free or wanted - set(" ".join(notes.values()).split()):
        return text, {}
    return text.replace(section[0], "", 1), dict(notes)
