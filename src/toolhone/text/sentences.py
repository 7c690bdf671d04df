"""Cuts text into sentences and clauses, and tells by their words what they are for."""

import re

from toolhone.core.names import without_accents

_BREAK = re.compile(
    r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\betc\.)(?<!\bej\.)(?<!\d\.)\s+(?![a-z])"
    r"|\n\s*\n|\n(?=\s*[-*•] )|\n(?=\s*[A-Z]\w+(?: \w+)?:\s)"
)
_LONGEST_SUMMARY = 300
_LABEL = re.compile(r"^[^|\n]{1,30}\|\s*|^\[[^\]\n]{1,30}\]\s*")  # "Product | ", "[Product] "
_SUMMARY_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?](?:\s|$)|\n(?!\s*[a-z])")
_CLAUSE_END = re.compile(r"[.!?;:,]\s+|\n+| (?:and|y|-) ")
_PART_END = re.compile(r"[;.?!]\s+|,?\s+(?:and then|and|then|y luego|y después|luego|y)\s+", re.I)
_ASIDE = re.compile(
    r"[,;(]|\s(?:with|within|using|and optionally|based on|by|con|usando|según|por)\s"
)
_CONSTRAINT = re.compile(
    r"""⚠|n't\b|\b(?:
        warn\w*|caution|danger\w*|unsafe|untrusted|important|note|deprecated|careful\w*|must|never
        |not|no|cannot|only|always|requir\w+|should|unless|except|avoid|permanent\w*|irreversibl\w+
        |overwrit\w+|replac\w+|destructive|fails?|exclusive|limit\w*|max\w*|min|minimum
        |at\ (?:most|least)|up\ to
        |advertencia|aviso|atenci[oó]n|cuidado|peligro\w*|importante|nota|obsolet\w+|deben?|nunca
        |s[oó]lo|solamente|[uú]nicamente|siempre|requiere\w*|obligatori\w+|salvo|excepto|evita\w*
        |sobrescrib\w+|reemplaz\w+|falla|l[ií]mite|m[aá]xim\w+|m[ií]nim\w+|hasta|al\ menos
    )\b""",
    re.I | re.X,
)
_BOUNDARY = re.compile(
    r"\b(?:do not use|don't use|never use|not for|instead|rather than|unlike|as opposed to|prefer"
    r"|only use|use (?:it |this |this tool )?only|deprecated"
    r"|no (?:l[ao] )?(?:uses?|usar|utilices?|utilizar|sirve)|en (?:su lugar|lugar de|vez de)"
    r"|a diferencia de|obsolet[ao])\b"
)
_ID_ORIGIN = re.compile(
    r"e\.g|example|such as|format|\bfrom\b|returned|obtain|found (?:in|on|with)|\bsee\b|\bvia\b"
    r"|\buse\b|\burl\b|\bpath\b|\bname\b|ejemplo|\bej\b|devuel|obten|obtien|\bcomo\b|\busa\b"
    r"|\w_\w|\d|['`\"]",
    re.I,
)
_REPLY = re.compile(
    r"\W*(?:y(?:es|eah|ep)|no(?=[,.!]|$)|ok(?:ay)?|sure|thanks?|go (?:ahead|on)|do it|try again|and"
    r"|what about|sí|si(?=[,.!]|$)|vale|claro|gracias|adelante|hazlo|dale|de acuerdo|y)(?!\w)",
    re.I,
)


def sentences_of(text: str) -> list[str]:
    """Each on one line. Joined with spaces, they are the text but for its white space."""
    return [joined for part in _BREAK.split(text) if (joined := " ".join(part.split()))]


def summary_of(description: str) -> str:
    """The first sentence, on one line and without its full stop."""
    text = _LABEL.sub("", description.strip()[: 4 * _LONGEST_SUMMARY])
    return " ".join(_SUMMARY_END.split(text, maxsplit=1)[0].split())[:_LONGEST_SUMMARY]


def closed(sentence: str) -> str:
    """With a full stop if it lacks one, so that another can follow it."""
    text = sentence.rstrip()
    return f"{text}." if text and text.rstrip("\"'»*`")[-1:] not in ".!?:;…" else text


def followed_by(text: str, sentence: str) -> str:
    return f"{closed(text)} {sentence}".strip() if sentence else text


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text) is not None


def clauses_of(description: str) -> list[str]:
    return _CLAUSE_END.split(description.strip())


def main_clause(sentence: str) -> str:
    return _ASIDE.split(sentence, maxsplit=1)[0]


def parts_of(request: str) -> list[str]:
    """The things that it asks for, one after another."""
    return _PART_END.split(request)


def constrains(sentence: str) -> bool:
    """Whether it may be a warning or a limit, in English or Spanish. It errs towards yes."""
    return _CONSTRAINT.search(sentence) is not None


def sets_a_boundary(text: str) -> bool:
    """Whether it says when not to use a tool."""
    return _BOUNDARY.search(without_accents(text).lower()) is not None


def explains_an_id(text: str) -> bool:
    """Whether it gives an example of an id, or says where one comes from."""
    return _ID_ORIGIN.search(text) is not None


def is_reply(request: str) -> bool:
    """Whether it opens like an answer, which means nothing without its question."""
    return _REPLY.match(request) is not None
