"""The families that their names and parameters alone give away, found in one pass."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from toolhone.core.jsontext import to_json
from toolhone.core.names import split_words
from toolhone.core.risk import Risk
from toolhone.families.profile import Profile
from toolhone.schema.walk import types_of
from toolhone.text.language import language_of
from toolhone.text.vocabulary import AXIS_WORDS, KEY_WORDS

_MOST_KEY_PARAMETERS = 4


def plain_families(profiles: Sequence[Profile]) -> Iterator[list[Profile]]:
    """Look-ups named like `find_guest_by_email`, and tools with one verb and one signature.

    Nothing that deletes is among them.
    """
    head_first = language_of(profile.name for profile in profiles).head_first
    usable = [each for each in profiles if each.verb and each.risk is not Risk.DESTRUCTIVE]
    looked_up = {(each.scope, stem) for each in usable if (stem := before_the_axis(each))}
    groups: dict[Hashable, list[Profile]] = defaultdict(list)
    for profile in usable:
        if (key := (profile.scope, before_the_axis(profile) or profile.words)) in looked_up:
            groups[key].append(profile)
        elif (signature := _signature(profile)) and not _names_only_its_thing(profile):
            groups[profile.scope, profile.verb, signature, _thing(profile, head_first)].append(
                profile
            )
    return (members for members in groups.values() if len(members) > 1)


def before_the_axis(profile: Profile) -> tuple[str, ...]:
    """`find guest`, for a read named `find_guest_by_email`."""
    at = next((at for at, word in enumerate(profile.words[:-1]) if word in AXIS_WORDS), 0)
    return profile.words[:at] if profile.risk is Risk.READ else ()


def _signature(profile: Profile) -> str:
    spec = profile.spec
    if not 0 < len(spec.parameters) == len(spec.required) <= _MOST_KEY_PARAMETERS:
        return ""
    types = {name: types_of(child, spec.input_schema) for name, child in spec.parameters.items()}
    return to_json(sorted(types.items()))


def _names_only_its_thing(profile: Profile) -> bool:
    """`get_ticket` is no part of a ticket, as `get_ticket_owner` is."""
    return profile.nouns.keys() <= profile.keys.keys()


def _thing(profile: Profile, head_first: bool) -> Hashable:
    """What it acts on. A bare `id` leaves that to the name."""
    words = {word for name in profile.spec.parameters for word in split_words(name)}
    if profile.things or not words <= KEY_WORDS:
        return profile.things
    return list(profile.nouns)[-1 if head_first else 0]
