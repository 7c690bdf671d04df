"""Which of a conversation's requests may teach, and which of them stand on their own."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import Any

from toolhone.compose.result_types import sounds_failed
from toolhone.core.names import without_accents
from toolhone.execution.lean.formats import parse_data
from toolhone.execution.tracing.span import Span
from toolhone.text.sentences import is_reply
from toolhone.text.words import terms
from toolhone.usage.transcript import Exchange, Transcript

_OPENING, _ENDING = 200, 300
_LATER_MESSAGES = 5
# It errs towards yes: any denial, objection or "why".
_CORRECTION = re.compile(
    r"""^\W*(?:wait|stop|actually|espera|para[,!.]|pero|but|why|por\ ?que|que\ (?:haces|has))\b
    |\b(?:no+(?:pe?)?|nah|not|never|nunca|undo|revert|instead|mal|other\ one|(?:la|el)\ otr[oa])\b
    |n't\b|\bqueria\b|\bi\ (?:only\ |just\ )?wanted
    |\bi\ (?:meant|said|asked|did\ ?n[o']t\ (?:ask|want|mean|say))
    |\b(?:wrong|incorrect|misunderstood)\b
    |\bte\ (?:has\ )?(?:equivo|confund)|\bte\ (?:pedi|dije|he\ (?:pedido|dicho))|\bme\ ref[ei]r
    |\bqu(?:eria|ise)\ decir|\besta\ mal\b|\bincorrect[oa]|\bequivocad[oa]|\bdeshaz""",
    re.X,
)
_OPEN_QUESTION = re.compile(
    r"(?:anything|something|what) else|(?:how|what) (?:can|may) i (?:help|do|assist)|algo mas"
    r"|(?:en )?que (?:mas )?(?:te |le )?puedo|como (?:te |le )?puedo|otra cosa"
)
_CONTENT = re.compile(
    r"(?:\W*+\b(?:thanks?|thank you|a lot|very much|great|perfect|good|ok|okay|bye|that's all"
    r"|muchas|mil|gracias|vale|genial|perfecto|estupendo|muy bien|adios|hasta luego|eso es todo"
    r"|nada mas)\b)+\W*"
)
_WENT_WELL = re.compile(
    r"\b(?:ok|true|done|succe\w+|complete\w*|(?:creat|updat|delet|remov|add|sav|confirm|book"
    r"|schedul|accept|approv|clos|cancell?)ed|sent|paid|open|active|written|hecho|list[oa]"
    r"|exito\w*|correct\w+|abiert[oa]|activ[oa]|(?:cre|actualiz|elimin|borr|guard|confirm|reserv"
    r"|envi|pag|acept|aprob|cerr|cancel|complet|realiz|registr)ad[oa]s?)\b"
)
_VERDICT = re.compile(r"(?:status|state|result|outcome|estado|resultado)$", re.I)


def accepted(transcript: Transcript, writes: Container[str]) -> Iterator[Exchange]:
    """Those that the agent finished and the user took. A write needs signs that all went well."""
    exchanges = transcript.exchanges
    for at, exchange in enumerate(exchanges, 1):
        calls = exchange.calls
        written = [call for call in calls if call.name in writes and not call.is_error]
        last = calls[-1].result or "" if calls else ""
        answer = exchange.turns[-1].text if written else ""
        if not (
            exchange.failed
            or any(call.failure == "denied" for call in calls)
            or (len(last) <= _OPENING and sounds_failed(parse_data(last) or last))
            or not all(map(_went_well, written))
            or sounds_failed(_plain(answer).replace("n't", " not"))
        ) and _was_taken(exchange, written, exchanges[at : at + _LATER_MESSAGES]):
            yield exchange


def _went_well(write: Span) -> bool:
    """A verdict in words must be a good one, the tool's own verb, or what was asked for."""
    if write.result is None:
        return False
    data = parse_data(write.result)
    verdicts: list[Any] = [write.result] if data is None else []
    if isinstance(data, dict):
        verdicts = [value for key, value in data.items() if _VERDICT.search(key)]
    own = {*terms(write.name)[:1]}
    texts = (each.strip() for each in verdicts if isinstance(each, str))
    return not sounds_failed(write.result if data is None else data) and all(
        re.fullmatch(r"|null|None|\S*\d\S*", text)
        or _WENT_WELL.search(_plain(text))
        or own.intersection(terms(text[:_OPENING]))
        or text in (write.arguments or {}).values()
        for text in texts
    )


def _was_taken(exchange: Exchange, written: Sequence[Span], later: Sequence[Exchange]) -> bool:
    """Whether the user left, gave thanks, answered a question or went on to something else."""
    for each in later:
        said = _plain((each.request or "")[:_OPENING])
        if _OPEN_QUESTION.search(_plain(each.answers[-_ENDING:])):
            said = re.sub(r"^\W*no\b(?=\W*$|,| gracias| thank)", "ok", said)
        if _CORRECTION.search(said):
            return False
        if each.calls:
            return _touched(written).isdisjoint(_touched(each.calls)) or not said
        if said and not _CONTENT.fullmatch(said):
            return not exchange.calls or (not written and _was_asked(each))
    return True


def _touched(calls: Sequence[Span]) -> set[object]:
    values = (value for call in calls for value in (call.name, *(call.arguments or {}).values()))
    return {value for value in values if type(value) in (str, int)}


def _was_asked(exchange: Exchange) -> bool:
    ending = _plain(exchange.answers[-_ENDING:])
    return "?" in ending and not _OPEN_QUESTION.search(ending)


def is_fragment(exchange: Exchange) -> bool:
    """Whether the request answers or corrects what came before, and means little without it."""
    request = exchange.request or ""
    corrects = exchange.history and _CORRECTION.search(_plain(request[:_OPENING]))
    return _was_asked(exchange) or bool(corrects) or is_reply(request)


def _plain(text: str) -> str:
    return without_accents(text[: 2 * _ENDING]).lower().replace("\u2019", "'")
