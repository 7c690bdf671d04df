"""Cuts documentation into sentences, and tells which of them warn or constrain."""

import re

_BREAK = re.compile(
    r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\betc\.)(?<!\bej\.)(?<!\d\.)\s+(?![a-z])"
    r"|\n\s*\n|\n(?=\s*[-*•] )"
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


def sentences_of(text: str) -> list[str]:
    """Each on one line. Joined with spaces, they are the text but for its white space."""
    return [joined for part in _BREAK.split(text) if (joined := " ".join(part.split()))]


def constrains(sentence: str) -> bool:
    """Whether it may be a warning or a limit, in English or Spanish. It errs towards yes."""
    return _CONSTRAINT.search(sentence) is not None
