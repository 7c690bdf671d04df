"""Takes personal values out of what a user said, before it reaches a plan, a case or a report."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any
from unicodedata import normalize

from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.core.names import split_words, without_accents
from toolhone.core.secrets import REDACTED, redact
from toolhone.core.spec import declaration
from toolhone.schema.walk import alternatives
from toolhone.sources.secrets import in_argument
from toolhone.text.words import EVERYDAY_WORDS, stem

PLACEHOLDER = re.compile(r"<[\w.-]+>")
WORD = re.compile(r"[^\W_]+")
_LONGEST = 4_000
_MOST_VALUES = 50_000
SECRET = "<secret>"
_SECRETS = (
    r"\b(?:pass(?:word|code|phrase|wd)|pwd|contrase(?:ñ|n)a|mi contra|clave|pin|cv[vc]|otp"
    r"|(?:c[oó]digo|code) (?:del? )?(?:sms|verificaci[oó]n|seguridad|acceso)"
    r"|(?:sms|verification|security|access) code)\b"
)
_ABOUT_A_SECRET = re.compile(_SECRETS, re.I)
_SAID_SECRET = re.compile(
    rf"(?:{_SECRETS}|\b(?:pass|token|secret[oa]?|api key|bearer)\b)"
    r"(?:(?: \w+){0,3}? (?:is|was|es|era|sea|to|por|a):? |\s*[:=]\s*| (?=\S*[\d'\"«“]))"
    r"(\"[^\"]*\"|'[^']*'|«[^»]*»|“[^”]*”|\S+)",
    re.I,
)
_WORD = r"[^\W\d_][\w'ºª.-]*"
_PART = (
    r"(?i:piso|puerta|portal|escalera|esc|bloque|torre|casa|local|oficina|of|de?pto|departamento"
    r"|int|interior|apto?|apartamento|apartment|suite|flat|unit)\.? (?:\d+\w?|[A-Z])\b"
)
_FLAT = rf"(?:,? (?:{_PART}|\d+(?: ?[ºª°o](?![a-z]))?(?: ?[A-Z]\b| izq\w*| d(?:ch|er)\w*)?)){{0,4}}"
_TOWN = r"(?:(?<=\d{5}) [A-ZÁÉÍÓÚ]\w+)?"
# In order: an account number would otherwise be taken for a card and a few letters.
_PERSONAL = {
    "email": r"[\w.+%'-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    "url": r"\b[a-z]{2,10}://\S*[^\s.,;:!?)\]\"']",
    "account": r"\b[A-Za-z]{2}\d\d(?:[ -]?\d{4}| ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?\b",
    "card": r"(?<![\w-])\d(?:[ .-]?\d){12,18}\b",
    "ip": r"\b\d{1,3}(?:\.\d{1,3}){3}\b",
    # Spain's DNI and NIE, Chile's RUT, Mexico's CURP and RFC, and a social security number.
    "id": r"\b(?:[XYZxyz]-?\d{7}-?[A-Za-z]|\d\d?\.?\d{3}\.?\d{3}(?:-?[A-Za-z]|-\d)"
    r"|[A-ZÑ]{3,4}\d{6}[A-Z\d]{3,8}|\d{3}-\d\d-\d{4})\b",
    "phone": r"(?<![\w+#/-])(?!\d{4}-\d\d-\d\d|\d\d?[.-]\d\d?[.-]\d{4}\b)"
    r"(?:\+ ?)?\(?\d(?:[ .()-]{0,2}\d){6,13}\b",
    "address": r"(?<!\w)(?i:calle|c/|avenida|avda\.?|av\.|plaza|pza\.?|paseo|camino|carretera"
    rf"|carrera|ronda|rambla|gran vía|pasaje|glorieta|travesía) ?(?:{_WORD},? ){{0,6}}"
    rf"(?:n[º°o.]+ ?|#)?\d+\w?(?: ?# ?\d+-\d+)?{_FLAT}{_TOWN}"
    rf"|\b\d+\w? (?:[A-Z\d]\w*\.? ){{1,4}}(?i:street|st|avenue|ave|road|rd|boulevard|blvd|lane|ln"
    rf"|drive|dr|way|court|ct|place|square|terrace)\b\.?{_FLAT}"
    rf"|\b\d+ (?:[a-z]+ ){{1,2}}(?:street|avenue|road|boulevard|lane)\b",
}
_PATTERNS = {f"<{kind}>": re.compile(pattern) for kind, pattern in _PERSONAL.items()}
_SAID_NAME = re.compile(
    r"\b(?i:my name is|me llamo|mi nombre es|a nombre de|mr\.?|mrs\.?|ms\.?|sra?\.?|señora?|doña) "
    r"((?:(?: |de |del |la )*[A-ZÁÉÍÓÚÑ][^\W\d]+)+)"
)
_SAID_DATE = re.compile(
    r"\b(?:caduc|venc|expir|exp\b|nac[ií]|born\b|birth|dob\b)\w*[.:]?(?: [^\W\d]+:?){0,3}? "
    r"(\d{1,4}(?:[/.-]\d{1,4}){1,2}|\d\d? (?:de )?[^\W\d]+,? (?:de )?\d{4})\b",
    re.I,
)
_LETTERS = re.compile(r"[^\W\d_]+")
_INSIDE_A_SENTENCE = re.compile(
    r"(?<=[\w,;:>)] )[(\"'«“]?(?!I\b)([^\W\d_]+(?:['-][^\W\d_]+)*)\b(?!-\d)"
)
_NAMES_IN_A_ROW = re.compile(r"<name>(?: (?:de |del |la )*<name>)+")


_INTRODUCTION = re.compile(
    r"\b(?:soy|me llamo|mi nombre es|a nombre de|de parte de|my name is|sra?\.?|señora?|doña)"
    r"(?= )",
    re.I,
)
_NEXT_WORD = re.compile(r"(?: (?:de|del|la|los|las|<name>))* ([^\W_][\w'-]*)")
_LONGEST_NAME = 4


class LogMasker:
    """Masks what a log holds, which no person has chosen, and so its proper nouns too.

    Those that the tools' specs use stay: they are products, and help to find a tool.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog.uncurated
        specs = " ".join(map(declaration, self._catalog.specs))
        self._known = set(_LETTERS.findall(specs.casefold()))
        self._harmless = EVERYDAY_WORDS | {*split_words(specs), *WORD.findall(folded(specs))}
        # A short stem is too often a name's too, as with "marca" and "Marcos".
        self._stems = {each for each in map(stem, self._harmless) if len(each) > 4}

    def __call__(self, text: str, calls: Iterable[tuple[str, Json]] = (), after: str = "") -> str:
        """`after` is the message that it answers."""
        may_answer = "?" in after or len(text.split()) <= _LONGEST_NAME
        if may_answer and _ABOUT_A_SECRET.search(after[-_LONGEST:]):
            return SECRET
        text = _INSIDE_A_SENTENCE.sub(self._unnamed, masked(text, calls, self._catalog))
        text = self._masked_after(_ABOUT_A_SECRET, SECRET, text)
        return _NAMES_IN_A_ROW.sub("<name>", self._masked_after(_INTRODUCTION, "<name>", text))

    def is_harmless(self, word: str) -> bool:
        """Whether anyone might say it: an everyday word, or one of the tools' own."""
        word = folded(word)
        is_known = word in self._harmless or word.removesuffix("s") in self._harmless
        return is_known or stem(word) in self._stems

    def _masked_after(self, cue: re.Pattern[str], placeholder: str, text: str) -> str:
        """The words that follow each cue, up to the first that is harmless."""
        for found in reversed(list(cue.finditer(text))):
            start = end = found.end()
            for _ in range(_LONGEST_NAME):
                if (word := _NEXT_WORD.match(text, end)) and not self.is_harmless(word[1]):
                    end = word.end()
            text = f"{text[:start]} {placeholder}{text[end:]}" if end > start else text
        return text

    def _unnamed(self, found: re.Match[str]) -> str:
        word = found[1]
        is_name = word[0].isupper() and not word.isupper() and word.casefold() not in self._known
        return found[0].replace(word, "<name>") if is_name else found[0]


def masked(
    text: str, calls: Iterable[tuple[str, Json]] = (), catalog: Catalog | None = None
) -> str:
    """The text on one line, with a placeholder such as `<email>` for each personal value.

    Args:
        calls: The operations that answered it, with their arguments. Such a value becomes its
            parameter's name.
        catalog: Tells the values that a schema lists, which are the tool's own words and stay.
    """
    text = " ".join(redact(normalize("NFC", text[: 2 * _LONGEST])).split())
    for start, end, _ in reversed(in_argument(text)):
        text = f"{text[:start]}{SECRET}{text[end:]}"
    text = _group_replaced(_SAID_SECRET, SECRET, text).replace(REDACTED, SECRET)
    lowered = folded(text)
    values = dict(pair for call in calls for pair in _given(*call, lowered, catalog))
    # An argument may be only a part of a personal value, such as a card's last digits.
    for placeholder, pattern in _PATTERNS.items():
        text = pattern.sub(lambda found: values.get(folded(found[0]), placeholder), text)  # noqa: B023
    if values:
        longest_first = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
        said = re.compile(rf"{PLACEHOLDER.pattern}|(?<!\w)(?:{longest_first})(?!\w)", re.I)
        for found in reversed(list(said.finditer(folded(text)))):
            if found[0] in values:
                text = f"{text[: found.start()]}{values[found[0]]}{text[found.end() :]}"
    text = _group_replaced(_SAID_DATE, "<date>", text)
    return _group_replaced(_SAID_NAME, "<name>", text)[:_LONGEST]


def folded(text: str) -> str:
    """In lower case with no accents, and with each character in its place."""
    return text.lower() if text.isascii() else "".join(map(_folded_letter, text))


@lru_cache(maxsize=4_096)
def _folded_letter(letter: str) -> str:
    return (without_accents(letter).lower() or letter)[0]


def _group_replaced(pattern: re.Pattern[str], placeholder: str, text: str) -> str:
    return pattern.sub(lambda said: text[said.start() : said.start(1)] + placeholder, text)


def _given(
    name: str, arguments: Json, said: str, catalog: Catalog | None
) -> Iterator[tuple[str, str]]:
    """Each value that was said, with its placeholder."""
    tool = catalog.get(name) if catalog is not None else None
    for parameter, value in arguments.items():
        scalars = islice(_scalars(parameter, value), _MOST_VALUES)
        found = [(key, text) for key, text in scalars if text and text in said]
        listed: set[str] = set()
        if found and tool is not None and parameter in tool.spec.parameters:
            root = tool.spec.input_schema
            options = alternatives(tool.spec.parameters[parameter], root)
            options += [kind for each in options for kind in alternatives(each.get("items"), root)]
            listed = {folded(str(item)) for each in options for item in each.get("enum") or ()}
        for key, text in found:
            if text not in listed and len(text) <= _LONGEST:
                yield text, f"<{re.sub(r'[^A-Za-z0-9_.-]+', '_', key) or 'value'}>"


def _scalars(key: str, value: Any, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping | list | tuple):
        # A nested key may be data too, so only a plain word names a placeholder.
        items = value.items() if isinstance(value, Mapping) else ((key, each) for each in value)
        for inner, each in items if depth < 8 else ():
            is_plain = re.fullmatch(r"[a-z][A-Za-z_]*", str(inner))
            yield from _scalars(str(inner) if is_plain else key, each, depth + 1)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        plain = str(value).removesuffix(".0")
        for text in {plain, f"{value:.2f}", f"{value:,}"} if abs(value) < 1e15 else {plain}:
            yield from ((key, text), (key, text.translate(str.maketrans(".,", ",."))))
    elif isinstance(value, str) and (len(value) > 1 or value.isdigit()):
        yield key, " ".join(folded(normalize("NFC", value)).split())
