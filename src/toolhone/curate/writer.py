"""Has a model word a plan's tools. Whatever it writes that fails a check is left out."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from pydantic import BaseModel, ConfigDict

from toolhone.core import Catalog, ToolSpec
from toolhone.core.catalog import Route
from toolhone.core.names import is_portable
from toolhone.core.risk import risk_of
from toolhone.core.secrets import redact
from toolhone.core.spec import declaration
from toolhone.curate import revise
from toolhone.curate.merge import Candidate, MergeWriter
from toolhone.curate.propose import Proposal
from toolhone.evals import score_retrieval
from toolhone.evals.cases import Splits
from toolhone.evals.scores import Confusion
from toolhone.models import Model, ModelError, extract
from toolhone.plan import Describe, Merge, Plan, apply_plan
from toolhone.text.language import language_of
from toolhone.text.sentences import closed, constrains, sentences_of, summary_of

_log = logging.getLogger(__name__)
ATTEMPTS = 2
_MOST_SINGLE_TOOLS = 20
_NEIGHBOURS = 4
_EXAMPLES = 3
_LONGEST_SPEC = 2000
_LONGEST_TEXT = 600
_IDENTIFIER = re.compile(r"[A-Za-z]\w*(?:_\w+)+")

_PROMPT = """\
Write the documentation by which an assistant chooses a tool. The tool runs {what}:
{operations}

Requests that it has answered:
{examples}

Other tools, which it must not be mistaken for:
{neighbours}

Mistakes that were made:
{mistakes}

Write in {language}. Claim nothing that the operations and the requests do not show.
- name: a short snake_case name.
- description: at most three sentences: what it does, when to use it, and when to use which other \
tool in its place.
- parameters: a description for each of these, and no others: {undocumented}.
- values: {values}"""
_VALUES = """\
one for each operation: its name as `operation`, a short snake_case `value` that picks it, and one \
sentence that sets it apart from the rest. Leave out an operation that does not belong with the \
rest. Add one of these if it does: {joinable}. In your sentences, use no operation's name."""


class Note(BaseModel):
    name: str
    description: str


class Value(BaseModel):
    operation: str
    value: str
    description: str


class Wording(BaseModel):
    # A model is asked for every part, and an answer that lacks the lists is still of use.
    model_config = ConfigDict(
        json_schema_extra={"required": ["name", "description", "parameters", "values"]}
    )

    name: str
    description: str
    parameters: list[Note] = []
    values: list[Value] = []


@dataclass
class Writer:
    """Words the generated merges, and the single tools that are missed or poorly documented."""

    model: Model
    merger: MergeWriter
    original: Catalog
    confusions: Sequence[Confusion]

    def tools_to_word(self, plan: Plan) -> tuple[list[Merge], list[str]]:
        curated, free = apply_plan(plan, self.original, quiet=True), self.merger.tools
        own = {edit.describe for edit in plan.edits_of(Describe) if edit.by_person}
        wanted = [each.expected for each in self.confusions]
        wanted += [name for *pair, _ in self.merger.kinship.confusable_pairs() for name in pair]
        wanted += [name for name, tool in free.items() if _undocumented([tool.spec])]
        single = [
            name
            for name in dict.fromkeys(wanted)
            if name in free and name not in own and curated.routes.get(name) == Route(name)
        ]
        merges = [m for m in revise.generated_merges(plan) if free.keys() >= set(m.operations)]
        return merges, single[:_MOST_SINGLE_TOOLS]

    async def worded(self, plan: Plan) -> tuple[Plan, dict[str, str]]:
        """The plan in the model's words, and the names that it proposes for single tools."""
        merges, single = self.tools_to_word(plan)
        curated = apply_plan(plan, self.original, quiet=True)
        asked = [(merge, await self._ask(curated, merge.operations)) for merge in merges]
        answers = [(merge, wording) for merge, wording in asked if wording]
        renamed = _new_names(answers, revise.names_in_use(curated))
        for merge, wording in answers:
            wording = _mentioning(wording, renamed | {wording.name.strip(): renamed[merge.merge]})
            plan = self._with_merge(plan, curated, merge, wording, {*renamed.values()})
            curated = apply_plan(plan, self.original, quiet=True)
        names = {}
        for name in single:
            if curated.routes[name] == Route(name) and (own := await self._ask(curated, [name])):
                notes = self._notes(own, [name], set(curated.names))
                change = self._describing(name, own.description, set(curated.names))
                change = change.model_copy(update={"parameters": notes})
                plan = revise.with_descriptions(plan, curated, [change])
                names[name] = own.name.strip()
        return plan, names

    async def _ask(self, curated: Catalog, operations: Sequence[str]) -> Wording | None:
        try:
            prompt = redact(self._prompt(curated, operations))
            return await extract(self.model, prompt, Wording, retries=ATTEMPTS - 1)
        except ModelError as error:
            if error.status or error.retryable:
                raise
            _log.warning("no new wording for %s: %s", curated.routes[operations[0]].tool, error)
            return None

    def _prompt(self, curated: Catalog, operations: Sequence[str]) -> str:
        specs = [self.merger.tools[name].spec for name in operations]
        near = [curated.routes[name].tool for name in self.merger.neighbours(operations)]
        joinable = ", ".join(self._joinable(curated, operations)) or "(none)"
        merged = len(operations) > 1
        return _PROMPT.format(
            what="one of these operations, picked by a value" if merged else "this operation",
            operations="\n".join(declaration(spec)[:_LONGEST_SPEC] for spec in specs),
            examples=_bullets(
                f"{request!r:.200} ({name})"
                for name in operations
                for request in curated.examples.get(name, ())[:_EXAMPLES]
            ),
            neighbours=_bullets(
                f"{name}: {summary_of(curated[name].spec.description)}"
                for name in list(dict.fromkeys(near))[:_NEIGHBOURS]
            ),
            mistakes=_bullets(
                f"{each.chosen} was chosen in place of {each.expected}"
                for each in self.confusions
                if each.expected in operations
            ),
            language=language_of(spec.description or spec.name for spec in specs).name,
            undocumented=", ".join(_undocumented(specs)) or "(none)",
            values=_VALUES.format(joinable=joinable) if merged else "an empty list.",
        )

    def _joinable(self, curated: Catalog, operations: Sequence[str]) -> list[str]:
        """The nearest tools that stand alone, and that the rules would let join these."""
        alone = (n for n in self.merger.neighbours(operations) if curated.routes[n] == Route(n))
        scope = self.merger.scope(operations[0])
        return [name for name in alone if self.merger.scope(name) == scope][:_NEIGHBOURS]

    def _with_merge(
        self, plan: Plan, curated: Catalog, merge: Merge, wording: Wording, tools: Set[str]
    ) -> Plan:
        """`tools` are the merged tools' names, once all are worded."""
        allowed = {*merge.operations, *self._joinable(curated, merge.operations)}
        written = {each.operation: each for each in wording.values if each.operation in allowed}
        group = self.merger.regrouped(written, merge) or merge
        names = group.operations
        members = {
            written[name].value.strip() if name in written else value: name
            for value, name in group.members.items()
        }
        if len(members) < len(names) or not all(map(is_portable, members)):
            members = group.members
        tools = {*tools, *curated.names, *members}
        changes = {
            "merge": wording.name,
            "members": members,
            "description": self._checked(wording.description, names, tools) or group.description,
            "parameters": group.parameters | self._notes(wording, names, tools),
            "reason": f"{group.reason}; worded by {self.model.name}",
        }
        edit = Candidate(group.model_copy(update=changes), self.merger.tools).edit
        plan = revise.with_merges(revise.without(plan, [merge]), [edit])
        values = (self._describing(n, written[n].description, tools) for n in names if n in written)
        return revise.with_descriptions(plan, curated, values)

    def _describing(self, name: str, text: str, tools: Set[str]) -> Describe:
        """The text takes the place of the opening sentence, unless that one warns or limits."""
        spec = self.merger.tools[name].spec
        edit = Describe(describe=name, reason=f"worded by {self.model.name}")
        if not (text := self._checked(text, [name], tools)):
            return edit
        old = sentences_of(spec.description)
        kept = old if old and constrains(old[0]) else old[1:]
        text = " ".join([text, *(closed(sentence) for sentence in kept if sentence not in text)])
        # A risk class may be guessed from these words, and a model must not change it.
        same_risk = risk_of(replace(spec, description=text)) == risk_of(spec)
        return edit.model_copy(update={"description": text}) if same_risk else edit

    def _notes(self, wording: Wording, names: Sequence[str], tools: Set[str]) -> dict[str, str]:
        wanted = _undocumented([self.merger.tools[name].spec for name in names])
        notes = {n.name: self._checked(n.description, names, tools) for n in wording.parameters}
        return {name: notes[name] for name in wanted if notes.get(name)}

    def _checked(self, text: str, names: Sequence[str], tools: Set[str]) -> str:
        """The text, or "" if it is long, in another language, or names a tool that is not there."""
        text = closed(" ".join(text.split()))
        specs = [self.merger.tools[name].spec for name in names]
        language = language_of(spec.description or spec.name for spec in specs)
        known = {*tools, *(p for spec in specs for p in spec.parameters)}
        known.update(_IDENTIFIER.findall(" ".join(spec.description for spec in specs)))
        sound = (
            len(text) <= _LONGEST_TEXT
            and language_of([text], language) is language
            and known.issuperset(_IDENTIFIER.findall(text))
            and redact(text) == text
        )
        if text and not sound:
            _log.warning("left out what %s wrote: %.80r", self.model.name, redact(text))
        return text if sound else ""


async def reworded(
    proposal: Proposal, original: Catalog, splits: Splits | None, model: Model
) -> Proposal:
    assert proposal.merger is not None
    curated, train = apply_plan(proposal.plan, original), splits.train if splits else []
    confusions = score_retrieval(curated, train, examples=False).confusions if train else []
    plan, _ = await Writer(model, proposal.merger, original, confusions).worded(proposal.plan)
    return replace(proposal, plan=plan)


def _new_names(answers: Sequence[tuple[Merge, Wording]], taken: set[str]) -> dict[str, str]:
    """Each merge's name from now on: the model's, if that is legal and free."""
    names = {}
    for merge, wording in answers:
        name = wording.name.strip()
        names[merge.merge] = name if is_portable(name) and name not in taken else merge.merge
        taken.add(name)
    return names


def _mentioning(wording: Wording, names: Mapping[str, str]) -> Wording:
    """With the tools' names as they will be. The model saw the earlier ones."""
    text = _IDENTIFIER.sub(lambda found: names.get(found[0], found[0]), wording.description)
    return wording.model_copy(update={"name": names[wording.name.strip()], "description": text})


def _undocumented(specs: Sequence[ToolSpec]) -> list[str]:
    """The parameters that none of these explains."""
    notes: dict[str, bool] = {}
    for spec in specs:
        for name, schema in spec.parameters.items():
            explained = isinstance(schema, dict) and bool(schema.get("description"))
            notes[name] = notes.get(name, False) or explained
    return [name for name, explained in notes.items() if not explained]


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines) or "(none known)"
