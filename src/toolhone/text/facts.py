"""Finds the warnings, limits, formats and allowed values in a sentence, and again in other words.

Numbers, formats and quoted values are found in any language, and the rest in English and Spanish.
"""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from toolhone.core.names import split_words, without_accents
from toolhone.text.sentences import sentences_of
from toolhone.text.words import terms


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z_])(?:{words})(?![a-z_])")


_FOR_GOOD = (
    r"permanent\w*|irreversibl\w*|unrecoverabl\w*|irrecuperabl\w*|for good|forever|definitiv\w+"
    r"|(?:not|cannot|can't|no) (?:be )?(?:undo|undone|reverted|reversed|recovered|restored)"
    r"|no se (?:puede |pueden )?(?:deshace|revertir|recuperar)\w*|para siempre|sin vuelta atras"
)
_NOT = r"never|not|no|cannot|\w+n't|avoid|without|nunca|jamas|evita\w*|sin"
_ONLY = (
    r"only|unless|except|exclusive\w*|exactly|rejected|refus\w+|fails?|at (?:most|least)"
    r"|solo|solamente|unicamente|salvo|excepto|exactamente|falla|rechaza\w*|al menos|como maximo"
)
_MUST = r"must|always|requires?|required|needs?|deben?|siempre|requieren?|necesita\w*|obligatori\w+"
_PROHIBITION = (
    r"never|cannot|can't|(?:must|should|do|does|is|are|will) ?(?:not|n't)(?! need| requir)|avoid"
    r"|not (?:for|available|supported|allowed|both)|nunca|jamas|evita\w*"
    r"|no (?:se |l[aeo]s? )?(?:pueden?|[a-z]{2,}[deir]ran?)"
    r"|(?:without|no|sin) (?:spaces|dashes|hyphens|accents|espacios|guiones|acentos|tildes)"
    r"|no (?:se |l[aeo]s? )?[a-z]{2,}(?:an?|en?|es|as|ar|er|ir)"
    r"(?= (?:el|la|los|las|un|una|de|en|a|para|si|con|que|por|mas)\b| [a-z]+[aeo]s\b|\W*$)"
)
_ERASING = (
    r"(?:delet|remov|eras|purg|wip|revok)(?:e[sd]?|ing|al|ion)|(?:destroy|drop|clear|cancel)\w*"
    r"|(?:borr|elimin|quit|revoc|anul|purg|vaci)(?:a|an|ar|ad[oa]s?|acion)|suprim\w+|destru\w+"
    r"|de baja"
)
_CONDITION = re.compile(r"\b(?:if|when|si|cuando)\b[^,.;]*")
_DENIAL = re.compile(r"\b(?:(?:do|does) )?(?:not|never|no|nunca|jamas)\b|\bdo(?:es)?n't|n't\b")
_REASON = re.compile(r"\b(?:since|because|so that|ya que|porque)\b[^;]*")
_EXAMPLE = r"(?:e\.g\.|eg\.|for example|examples?\b|such as|p\. ?ej\.|ej\.|(?:por )?ejemplos?\b)"
_EXAMPLES = re.compile(
    rf"\((?:{_EXAMPLE}|like |como )(?:[^()]|\([^()]*\))*\)|\b{_EXAMPLE}[^)]*"
    r"|\{[^{}]*\}|\b(?:like|como) ['\"«].*",
    re.I,
)
# A heading or a docstring's `name (type):` is layout; the note after it may move elsewhere.
_LIST_HEAD = re.compile(r"^[ \t]*[a-z_]\w*(?: ?\([^)\n]*\))?:(?=\s)", re.M)
_OF_THE_RESULT = re.compile(r"\b(?:returns?|returned|devuelve|retorna)\b")
_OF_VALUES = re.compile(r"(?<!exactly )one of|options|values|uno de|opciones|valores")
_OF_A_FLAG = re.compile(r"\W*(?:optional\W*)?(?:if|when|si es|si) (?:true|false|verdadero|falso)\b")
_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"(?<![\w.#])(?<!\w[-/:])\d+(?:[.,]\d+)*(?![\d/:]|x\d|[.,]\d)|(?<=\d-)\d+\b")
_NUMBERING = re.compile(r"(?<!\S)\d\. (?=[A-Z])")
_QUOTED = re.compile(r"(?<!\w)['\"`«“]+([\w*+-][\w*./+-]*(?: \w+){0,3})['\"`»”]+(?!\w)")
_ITEM = r"[\w+*-]+"
_LIST = re.compile(
    rf"(?:^|[:(] ?|(?:of|are|be|ser|entre) )({_ITEM}(?:(?:,| ?\||,? (?:or|o|u)(?= )) ?{_ITEM})+)"
    r"(?= ?(?:[.;)(]|$))"
)
_LABELLED = re.compile(rf"\w+(?: \w+){{0,3}}: {_ITEM}(?:,| ?\|| (?:or|o|u) )")
_FORMAT = re.compile(
    r"\b(?:[ymdah]{2,4}(?:[-/:][ymdahs]{2,4})+|(?:iso|rfc)[ -]?\d+|e\.164|utc|unix|epoch|json|yaml"
    r"|csv|xml|markdown|base64|uuid|regex|glob|cron|jql|cql|lowercase|uppercase|minusculas"
    r"|mayusculas|case-sensitive)\b|(?<=separad[oa]s por )coma|\bcomma(?=[ -]separated)"
    r"|(?<=separated by )comma|(?:(?<=format )|(?<=format: )|(?<=formato )|(?<=formato: ))"
    r"\w*[\d/-][\w/-]*"
)
_UNIT = re.compile(
    r"\b(?:in|en) (cent|centimo|centavo|euro|dollar|dolar|peso|usd|eur|percent|porcentaje|ms"
    r"|millisecond|milisegundo|second|segundo|minute|minuto|hour|hora|day|dia|gram|gramo|kg|kilo\w+"
    r"|km|mile|meter|metre|metro|byte|[kmg]b|liter|litre|litro|gallon|pixel|px|degree|grado)e?s?\b"
)
_MILLISECONDS = ("ms", "millisecond", "milisegundo")


class _Rule(NamedTuple):
    """`said` marks the rule in a sentence, and `kept` in a retelling."""

    name: str
    said: re.Pattern[str]
    kept: re.Pattern[str]
    needs_its_subject: bool = True


def _standing(name: str, words: str) -> _Rule:
    return _Rule(name, _any_of(words), _any_of(words), needs_its_subject=False)


_RULES = (
    _standing("that it cannot be undone", _FOR_GOOD),
    _standing(
        "that it overwrites", r"overwrit\w+|replac\w+|sobr?e?e?scrib\w+|reemplaz\w+|sustitu\w+"
    ),
    _standing("that it is deprecated", r"deprecated|obsolet\w+|en desuso"),
    _Rule(
        "what it rules out (say not, never or only, in one sentence with its own words)",
        _any_of(_PROHIBITION),
        _any_of(f"{_NOT}|{_ONLY}"),
    ),
    _Rule(
        "its condition (say only, must, needs or not, in one sentence with its own words)",
        _any_of(rf"{_ONLY}|must|requires(?= )|required (?:if|for|when)|deben?|requieren?"),
        _any_of(f"{_NOT}|{_ONLY}|{_MUST}|either|instead|en lugar|en vez|max|up to|hasta"),
    ),
)
_ERASES = _Rule(
    "that it deletes or cancels",
    re.compile(rf"^(?:it |also |ademas,? |tambien |da )*(?:{_ERASING})\b"),
    _any_of(_ERASING),
    needs_its_subject=False,
)
_SWEEPS = _any_of(r"all|every|also|too|tod[oa]s|ademas|tambien")
_ALARM = _any_of(
    r"warning(?=\W*:)|caution|danger\w*|unsafe|untrusted|important|careful\w*|⚠\W*|advertencia|aviso"
    r"|atencion|cuidado|peligro\w*|importante|charges|notifies|cobra|notifica|beware|ojo(?=\W*:)"
    r"|(?:ask for|get|pide|pida|pedir|solicita) (?:\w+ )?(?:confirma[tc]ion|permission|permiso)"
    r"|(?:confirm with|ask) the user|(?:confirma con el|pregunta al) usuario"
)
_CUES = _any_of(
    f"{_NOT}|{_ONLY}|{_MUST}|{_ALARM.pattern}|mutually|note|nota|optional|opcional|true|false"
)
_TERMS_OF_AN_ALARM = 3
# What a note such as "The key of the Jira issue" adds to its parameter's name.
_TERMS_OF_A_LABEL = 2


class Fact(NamedTuple):
    wanted: str
    """What a retelling lacks if it does not keep this."""
    sentence: str = ""
    literal: str = ""
    rule: _Rule | None = None


def is_for_good(text: str) -> bool:
    """Whether it says that something cannot be undone."""
    return _RULES[0].said.search(_plain(text)) is not None


def contradicts(sentence: str, originals: Iterable[str]) -> bool:
    """Whether it is one of the originals' sentences with a "not" put in or taken out."""

    def claim(text: str) -> tuple[list[str], bool]:
        plain = re.sub(r"\bcan(?:not|'t)\b", "can not", _plain(text))
        said, denials = _DENIAL.subn(" ", plain)
        return [word.removesuffix("s") for word in _WORD.findall(said)], denials > 0

    words, denied = claim(sentence)
    claims = [claim(each) for text in originals for each in sentences_of(text)]
    return (words, not denied) in claims and (words, denied) not in claims


def statements_of(text: str, *, whole: bool = False) -> Iterator[tuple[str, bool]]:
    """Each sentence, and whether it is only an example. `whole` keeps a list's heads."""
    in_examples = False
    for piece in [text] if whole else _LIST_HEAD.split(text):
        for sentence in sentences_of(piece):
            is_item = sentence[0] in "-*•" and sentence[1:2] == " "
            opens = re.match(rf"[\W_]*{_EXAMPLE}", sentence, re.I) or "```" in sentence
            yield sentence, bool(opens) or (in_examples and is_item)
            if not is_item:
                in_examples = sentence.endswith(":") and bool(re.search(_EXAMPLE, sentence, re.I))


def facts_in(sentence: str, of_parameter: bool, names: Container[str] = ()) -> Iterator[Fact]:
    """`names` are those of tools and parameters, which are no values when they are quoted."""
    said = _NUMBERING.sub("", _EXAMPLES.sub("", sentence))
    plain = _plain(said)
    literals = [_digits(number) for number in _NUMBER.findall(plain)]
    if not _OF_THE_RESULT.search(plain) or (of_parameter and not _OF_A_FLAG.match(plain)):
        literals += _FORMAT.findall(plain)
    literals += _UNIT.findall(plain)
    if of_parameter or _OF_VALUES.search(plain) or _is_labelled_list(plain):
        values = _QUOTED.findall(said)
        for listed in _LIST.findall(said):
            values += [v for v in re.findall(_ITEM, listed) if v not in ("or", "o", "u")]
        literals += [_plain(value) for value in values if value not in names]
    yield from (Fact(f"'{literal}'", literal=literal) for literal in dict.fromkeys(literals))
    # "If it is not given" tells of a default, and forbids nothing.
    asserted = _CONDITION.sub(lambda found: found[0].split()[0], plain)
    # A reason restricts nothing, though it may tell of a harm.
    stated = _REASON.sub("", asserted)
    rules = [r for r in _RULES if r.said.search(stated if r.needs_its_subject else asserted)]
    standing = [rule for rule in rules if not rule.needs_its_subject]
    for rule in standing or rules[: not _OF_A_FLAG.match(plain)]:
        yield Fact(rule.name, plain, rule=rule)
    if erases := not of_parameter and _ERASES.said.search(plain):
        yield Fact(_ERASES.name, plain, rule=_ERASES)
    if not rules and (_ALARM.search(asserted) or (erases and _SWEEPS.search(asserted))):
        yield Fact("its warning (repeat a few of its own words)", plain)


def _is_labelled_list(plain: str) -> bool:
    """Such as "Carriers: DHL, UPS or FedEx", and not the fields of a result."""
    return bool(_LABELLED.match(plain)) and not _OF_THE_RESULT.search(plain)


class Retelling:
    """The lines that now document something. `given` is what its schema says."""

    def __init__(self, lines: Sequence[str], given: str = "") -> None:
        self.lines, self._given = [_plain(line) for line in lines], _plain(given)
        self._text = "\n".join(self.lines)

    def quotes(self, sentence: str) -> bool:
        """Neither wrapping nor punctuation counts as a change."""
        return _spaced(_plain(sentence)) in self._words

    def covers(self, sentence: str, topic: str) -> bool:
        """Whether most of what it says beyond its `topic` and its examples is said here too."""
        said = set(terms(_CUES.sub(" ", _plain(_EXAMPLES.sub("", sentence))))) - set(terms(topic))
        return len(said - self._terms) <= max(len(said) / 2, _TERMS_OF_A_LABEL)

    def keeps(self, fact: Fact, topic: str) -> bool:
        """`topic` has words that any text on this thing would use, which prove nothing."""
        if fact.literal:
            return fact.literal in self._numbers or self._has(fact.literal)
        if fact.rule and not fact.rule.needs_its_subject:
            return fact.rule.kept.search(self._text) is not None
        if fact.rule and fact.rule.said.search(" ".join(split_words(topic))):
            return True  # a name such as `values_only` says it
        said = set(terms(_CUES.sub(" ", fact.sentence)))
        own = said - set(terms(topic)) or said
        if fact.rule is None:
            return len(own & self._terms) >= min(_TERMS_OF_AN_ALARM, (len(own) + 1) // 2)
        sentences = (sentence for line in self.lines for sentence in line.split(". "))
        ruling = (sentence for sentence in sentences if fact.rule.kept.search(sentence))
        return any(not own or not own.isdisjoint(terms(sentence)) for sentence in ruling)

    def _has(self, literal: str) -> bool:
        if literal.isdigit():
            return False
        if literal in _MILLISECONDS:
            return any(re.search(rf"\b{name}s?\b", self._text) for name in _MILLISECONDS)
        pattern = r"[\W_]*".join(map(re.escape, re.findall(r"[^\W\d_]+|\d+", literal)))
        pattern = rf"(?<![a-z]){pattern}" if pattern else re.escape(literal)
        return re.search(pattern, f"{self._text}\n{self._given}") is not None

    @cached_property
    def _words(self) -> str:
        return _spaced(self._text)

    @cached_property
    def _terms(self) -> set[str]:
        return set(terms(self._text))

    @cached_property
    def _numbers(self) -> set[str]:
        found = re.findall(r"\d+(?:[.,]\d+)*", self._text)
        found += re.findall(r"\d+(?:\.\d+)?", self._given)
        return {_digits(number) for number in found}


def _plain(text: str) -> str:
    return without_accents(text).lower().replace("’", "'")


def _spaced(text: str) -> str:
    return f" {' '.join(_WORD.findall(text))} ".replace("  ", " ")


def _digits(number: str) -> str:
    """1,000 and 1.000 are 1000, and 2.0 is 2."""
    return re.sub(r"[.,](?=\d{3}(?!\d))|[.,]0{1,2}$", "", number).replace(",", ".")
