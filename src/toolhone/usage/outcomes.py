"""Which of a conversation's requests may teach, and which of them stand on their own."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from toolhone.core.names import without_accents
from toolhone.text.sentences import is_reply
from toolhone.usage.transcript import Exchange, Transcript

_OPENING, _ENDING = 200, 300
_CORRECTION = re.compile(
    r"""^\W*(?:no+(?=\s*[,.!;:]|\s*$)|nope|wrong|wait|stop|undo|revert|actually|espera|para[,!.]|mal\b)
    |\b(?:that|this|it)(?:'s|\ is|\ was)?(?:\ not|n't)\ (?:what|it|right|correct|the)
    |\bnot\ (?:what\ i|that\b|this\ one)
    |\bi\ (?:meant|said|asked|did\ ?n[o']t\ (?:ask|want|mean|say))
    |\b(?:wrong\ \w+|(?:is|'s|was|are)\ (?:wrong|incorrect)|misunderstood|undo\ that)\b
    |\bes[oae]\ no\b|\bno\ (?:es|era)\ (?:es[oae]|lo\ que)|\bno\ (?:te\ )?(?:he\ pedido|pedi|queria)
    |\bte\ (?:has\ )?(?:equivo|confund)|\bte\ (?:pedi|dije|he\ (?:pedido|dicho))|\bme\ ref[ei]r
    |\bqu(?:eria|ise)\ decir|\besta\ mal\b|\bincorrect[oa]|\bequivocad[oa]|\bdeshaz""",
    re.X,
)
_OPEN_QUESTION = re.compile(
    r"(?:anything|something|what) else|(?:how|what) (?:can|may) i (?:help|do|assist)|algo mas"
    r"|(?:en )?que (?:mas )?(?:te |le )?puedo|como (?:te |le )?puedo|otra cosa"
)


def accepted(transcript: Transcript) -> Iterator[Exchange]:
    """Those that the agent finished, and that the user neither refused nor corrected."""
    exchanges = transcript.exchanges
    for exchange, following in zip_longest(exchanges, exchanges[1:]):
        is_refused = any(call.failure == "denied" for call in exchange.calls)
        reaction = _plain((following and following.request) or "")[:_OPENING]
        if not (exchange.failed or is_refused or _CORRECTION.search(reaction)):
            yield exchange


def is_fragment(exchange: Exchange) -> bool:
    """Whether the request answers or corrects what came before, and means little without it."""
    role, said = exchange.history[-1] if exchange.history else ("", "")
    ending, request = _plain(said[-_ENDING:]), exchange.request or ""
    was_asked = role == "assistant" and "?" in ending and not _OPEN_QUESTION.search(ending)
    corrects = exchange.history and _CORRECTION.search(_plain(request[:_OPENING]))
    return was_asked or bool(corrects) or is_reply(request)


def _plain(text: str) -> str:
    return without_accents(text[: 2 * _ENDING]).lower().replace("\u2019", "'")
