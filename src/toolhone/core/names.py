"""Tool names: their words, and forms that every provider accepts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from hashlib import sha256

LONGEST_NAME = 64
_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+|[^\W\x00-\x7f]+")


def without_accents(text: str) -> str:
    if text.isascii():
        return text
    letters = unicodedata.normalize("NFKD", text)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def split_words(name: str) -> list[str]:
    """The lower-case words of a snake, kebab, dotted or camel-case name, without accents."""
    return [word.lower() for word in _WORD.findall(without_accents(name))]


def is_portable(name: str) -> bool:
    """Whether OpenAI, Anthropic, Gemini, Bedrock and MCP all accept the name."""
    return _PORTABLE.fullmatch(name) is not None


def portable(name: str) -> str:
    """The name itself if it is portable, else the closest name that is."""
    if is_portable(name):
        return name
    cleaned = re.sub(r"[^A-Za-z0-9_-]+", "_", without_accents(name)).strip("_")
    if not cleaned:
        return with_digest("tool", name)
    if not cleaned[0].isalpha():
        cleaned = f"_{cleaned}"
    return cleaned if len(cleaned) <= LONGEST_NAME else with_digest(cleaned, name)


def with_digest(name: str, identity: str) -> str:
    """`name`, cut to fit, with a suffix that depends only on `identity`."""
    digest = sha256(identity.encode(errors="replace")).hexdigest()[:6]
    return f"{name[: LONGEST_NAME - 7]}_{digest}"


def unique_names(
    tools: Sequence[tuple[str, str]], taken: Collection[str] = (), *, suffix: bool = False
) -> list[str]:
    """A distinct, portable name for each (source, name), changed only where it must be.

    A name that several sources use gets each one's source as a prefix (or suffix). Names that
    still clash get a digest, so the outcome does not depend on the order of the sources.
    """
    owners = Counter(name for _, name in set(tools))
    wanted = [
        portable(f"{name}_{source}" if suffix else f"{source}_{name}")
        if source and (owners[name] > 1 or name in taken)
        else portable(name)
        for source, name in tools
    ]
    claims = Counter(wanted)
    used = set(taken)
    chosen = []
    for (source, name), choice in zip(tools, wanted, strict=True):
        final, identity = choice, f"{source}\n{name}"
        if claims[choice] > 1 and choice != name:
            final = with_digest(choice, identity)
        while final in used:
            identity += "\n"
            final = with_digest(choice, identity)
        used.add(final)
        chosen.append(final)
    return chosen


def in_style(words: Sequence[str], example: str) -> str:
    """The words as a name that is written like the example."""
    capitals = re.findall(r"[A-Z]{2,}(?![a-z])", example)
    spelt = [word.upper() if word.upper() in capitals else word for word in words]
    if "-" in example and "_" not in example:
        return "-".join(spelt)
    if "_" in example or example.islower():
        return "_".join(spelt)
    camel = "".join(word.capitalize() for word in words)
    return camel if example[0].isupper() else camel[0].lower() + camel[1:]
