"""Names a merged tool, the selector and the selector's values, in its members' style."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from toolhone.core.names import LONGEST_NAME, portable, split_words
from toolhone.core.risk import Risk
from toolhone.curate.draft import Draft
from toolhone.families.profile import Profile, stem_of
from toolhone.text.language import ENGLISH, language_of
from toolhone.text.vocabulary import AXIS_WORDS, FUNCTION_WORDS, action_of

_LONGEST_LISTING = 34
_UNQUALIFIED = "general"  # the same in both languages
# With these, a bare subject would be read as the object: `delete_sheet` does not delete charts.
_TAKE_AN_OBJECT = ("create", "add", "delete", "send", "set", "list", "search", "update")


def values_for(draft: Draft) -> list[str]:
    """What is left of each name once the words that all share are gone."""
    shared = set.intersection(*(set(member.words) for member in draft.members))
    shared |= AXIS_WORDS if draft.on_axes else set()
    stems = set(map(stem_of, draft.subject.words))
    subject = {word for member in draft.members for word in member.words if stem_of(word) in stems}
    for said in (shared | subject, shared | set(draft.subject.words), shared):
        for drop_verbs in (bool(draft.action), False):
            values = [_value(draft, member, said, drop_verbs) for member in draft.members]
            if len(set(values)) == len(values) and all(values):
                return values
    return [member.name for member in draft.members]


def _value(draft: Draft, member: Profile, said: set[str], drop_verbs: bool) -> str:
    verb = member.verb if drop_verbs and member.action == draft.action else ""
    words = [word for word in member.words if word not in said and word != verb]
    words = [word for word in words if word not in ("a", "an", "the")]
    # "turn_on" keeps its last word, but not what is left of "set_vector_in_hash".
    loose = FUNCTION_WORDS - {member.words[-1]}
    while words and words[0] in loose - {"with", "con"}:
        words.pop(0)
    while words and words[-1] in loose:
        words.pop()
    if words or member.nouns:
        return "_".join(words or member.nouns.values())
    # A name that is only a verb: say what it gives or takes.
    gives = [*member.topics.values()][:1]
    takes = split_words(next(iter(member.spec.required), ""))
    return _UNQUALIFIED if draft.on_axes else "_".join(gives or takes or member.words)


def selector_for(profiles: Sequence[Profile]) -> str:
    """One name for the whole catalog: the first that the fewest operations have a parameter of."""
    choices = language_of(profile.name for profile in profiles).selectors
    return min(choices, key=lambda name: sum(name in each.spec.parameters for each in profiles))


def names_for(draft: Draft, values: Sequence[str], source: str, suffix: bool) -> Iterator[str]:
    """Names for the merged tool, best first and without end. `source` is its namespace."""
    first = draft.members[0]
    opening = [*first.namespace, *first.area.split()]
    own = [word for word in split_words(source) if word not in opening]
    drafts = [[word for word in body if word not in opening] for body in _bodies(draft, values)]
    drafts = [body for body in drafts if body] or [_verb(draft)]
    bodies = [body for body in drafts if len(set(map(stem_of, body))) == len(body)]
    bodies = bodies or [list(dict.fromkeys(drafts[-1]))]
    numbered = ([*bodies[0], str(number)] for number in count(2))
    for tier in (bodies, numbered):
        for body in tier:
            space = [word for word in own if word not in body]
            words = [*opening, *body, *space] if suffix else [*space, *opening, *body]
            name = in_style(words, first.name)
            if len(name) <= LONGEST_NAME or tier is numbered:
                yield portable(name)


def _bodies(draft: Draft, values: Sequence[str]) -> Iterator[list[str]]:
    language, subject, verb = draft.naming, list(draft.subject.words), _verb(draft)
    listing = split_words(language.listed(values))
    short = len(values) <= 3 and len("_".join(listing)) <= _LONGEST_LISTING
    # Values that lost the subject's words need them back, unless they are objects of their own.
    cut = any(word in member.words for member in draft.members for word in subject)
    bare = not draft.action and all(map(action_of, values))
    if draft.action == "get" and subject and not draft.on_axes:
        yield _ordered(draft, verb, _with_details(draft, subject))
    if short and bare and subject:
        yield _ordered(draft, listing, subject) if cut else listing
    if draft.subject.named:
        yield _ordered(draft, verb, subject)
    elif short and not cut and not draft.on_axes and all(len(m.words) > 1 for m in draft.members):
        yield _ordered(draft, verb, listing) if draft.action else listing
    if subject and not draft.subject.named and draft.action in _TAKE_AN_OBJECT:
        yield [*verb, _preposition(draft), *subject]
    elif draft.subject.named or draft.action != "get":
        yield _ordered(draft, verb, subject)
    if draft.members[0].reads and subject:
        yield _ordered(draft, verb, _with_details(draft, subject))
    yield _ordered(draft, verb, [*subject, *split_words(language.listed(values[:2]))])
    yield _ordered(draft, verb, subject)


def _preposition(draft: Draft) -> str:
    """What joins the action to the subject. Spanish joins it to the article: "al informe"."""
    plain = draft.naming.prepositions.get(draft.action, draft.naming.prepositions[""])
    joined = f" {plain}l {draft.subject.words[0]}"
    return f"{plain}l" if any(joined in member.summary for member in draft.members) else plain


def _with_details(draft: Draft, subject: list[str]) -> list[str]:
    details = draft.naming.details
    return [details, *subject] if draft.naming.head_first else [*subject, details]


def _verb(draft: Draft) -> list[str]:
    if draft.verb:
        return [draft.verb]
    if draft.action and draft.naming is ENGLISH:
        return [] if draft.subject.named else [draft.action]
    verb = draft.naming.verbs[Risk.READ if draft.members[0].reads else draft.members[0].risk]
    deleting = [m.verb for m in draft.members if m.action == "delete" and m.verb]
    return [verb, draft.naming.either, deleting[0]] if deleting else [verb]


def _ordered(draft: Draft, verb: list[str], subject: list[str]) -> list[str]:
    """Verb first or last, as the members have it."""
    last = sum(len(m.words) > 1 and m.words[-1] == m.verb for m in draft.members)
    return [*subject, *verb] if 2 * last > len(draft.members) else [*verb, *subject]


def in_style(words: Sequence[str], example: str) -> str:
    capitals = re.findall(r"[A-Z]{2,}(?![a-z])", example)
    spelt = [word.upper() if word.upper() in capitals else word for word in words]
    if "-" in example and "_" not in example:
        return "-".join(spelt)
    if "_" in example or example.islower():
        return "_".join(spelt)
    camel = "".join(word.capitalize() for word in words)
    return camel if example[0].isupper() else camel[0].lower() + camel[1:]
