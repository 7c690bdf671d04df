"""How alike tools are, by their actions, names, parameters and meaning.

Likeness is a dot product, so the mean likeness of two groups comes from their sums.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolhone.core.names import split_words
from toolhone.families.profile import Profile, is_paging, stem_of
from toolhone.search import Embedder
from toolhone.text.vocabulary import AXIS_WORDS
from toolhone.text.words import terms

Features = dict[str, float]
Weights = Mapping[str, float]
Floats = NDArray[np.floating[Any]]

# A model chooses by name and description, and looks at parameters only afterwards.
CONFUSION: Weights = {"action": 0.15, "name": 0.2, "wording": 0.2, "meaning": 0.45}
_BLOCK = 256


@dataclass(frozen=True)
class Point:
    """A tool, or the sum of several."""

    features: Features
    meaning: Floats
    count: int = 1

    @classmethod
    def total(cls, points: Sequence["Point"]) -> "Point":
        features = dict(points[0].features)
        for point in points[1:]:
            for key, weight in point.features.items():
                features[key] = features.get(key, 0) + weight
        meaning = np.sum([point.meaning for point in points], axis=0)
        return cls(features, meaning, sum(point.count for point in points))

    def likeness(self, other: "Point") -> float:
        """From 0 to 1: the mean over the pairs with one tool from each side."""
        shared = sorted(self.features.keys() & other.features.keys())
        total = sum(self.features[key] * other.features[key] for key in shared)
        return round((total + float(self.meaning @ other.meaning)) / (self.count * other.count), 4)


def points_of(
    profiles: Sequence[Profile], embedder: Embedder | None, weights: Weights
) -> list[Point]:
    """Without an embedder, the descriptions' words stand in for their meaning."""
    shares = dict(weights)
    meanings: Floats = np.zeros((len(profiles), 0), np.float32)
    if embedder is None:
        shares["wording"] += shares["meaning"]
    elif profiles:
        texts = [f"{' '.join(profile.words)}: {profile.summary}" for profile in profiles]
        meanings = embedder.embed(texts) * np.float32(math.sqrt(shares["meaning"]))
    features: list[Features] = [{} for _ in profiles]
    for aspect, read in _ASPECTS.items():
        if shares.get(aspect):
            weighted = _weighted([read(profile) for profile in profiles], shares[aspect])
            for own, found in zip(features, weighted, strict=True):
                own.update((f"{aspect}:{key}", weight) for key, weight in found.items())
    return [Point(own, meaning) for own, meaning in zip(features, meanings, strict=True)]


def nearest(points: Sequence[Point], count: int, floor: float) -> Iterator[tuple[int, int, float]]:
    """Each point's place with those of its `count` nearest others, and their likeness."""
    for place, row in enumerate(_dot_products(points)):
        row[place] = -1
        close = np.flatnonzero(row >= floor)
        # Among equals the nearest in the catalog win, or all would pick the same few.
        order = np.lexsort((np.abs(close - place), -row[close].round(4)))
        for other in close[order[:count]]:
            yield place, int(other), float(row[other])


def likeness_matrix(points: Sequence[Point]) -> Floats:
    """`Point.likeness` for every pair."""
    counts = np.array([point.count for point in points], np.float32)
    matrix: Floats = np.stack(list(_dot_products(points))) / np.outer(counts, counts)
    return matrix


def _dot_products(points: Sequence[Point]) -> Iterator[Floats]:
    """A row for each point, so that a large catalog's matrix need not be held."""
    holders = defaultdict(list)
    for place, point in enumerate(points):
        for key, weight in point.features.items():
            holders[key].append((place, weight))
    postings = {
        key: (np.array([place for place, _ in held]), np.array([w for _, w in held], np.float32))
        for key, held in holders.items()
    }
    meanings = np.array([point.meaning for point in points], np.float32)
    for start in range(0, len(points), _BLOCK):
        for place, row in enumerate(meanings[start : start + _BLOCK] @ meanings.T, start):
            for key, weight in points[place].features.items():
                places, theirs = postings[key]
                row[places] += weight * theirs
            yield row


def _weighted(rows: Sequence[Features], share: float) -> Iterator[Features]:
    """Rare features count for more, and each row's square sums to `share`."""
    holders = Counter(key for row in rows for key in row)
    for row in rows:
        # The cap keeps a word that only one tool uses from drowning those it shares.
        raw = {
            key: weight * math.log1p(min(len(rows) / holders[key], 8))
            for key, weight in row.items()
        }
        scale = math.sqrt(share) / (math.hypot(*raw.values()) or 1)
        yield {key: weight * scale for key, weight in raw.items()}


def _name(profile: Profile) -> Features:
    found = dict.fromkeys(profile.keys, 0.7) | dict.fromkeys(profile.nouns, 1.0)
    if len(profile.words) == 1:  # such a name says little, so the description speaks for it
        found = dict.fromkeys(profile.topics, 0.5) | dict.fromkeys([*profile.topics][-1:], 1.0)
    if not AXIS_WORDS.isdisjoint(profile.words):
        found["by an axis"] = 1.0
    if profile.area:
        found[profile.area] = 0.5
    return found


def _parameters(profile: Profile) -> Features:
    found = {}
    on_axis = not AXIS_WORDS.isdisjoint(profile.words)
    for name, schema in profile.spec.parameters.items():
        words = split_words(name)
        required = name in profile.spec.required
        if on_axis and required and any(stem_of(word) in profile.nouns for word in words):
            found["its axis"] = 1.0
        else:
            found["".join(words)] = 0.25 if is_paging(name) else 1.0 if required else 0.5
        # A long note that two tools share word for word shows one meaning, and is worth merging.
        if len(note := str(schema.get("description", "")) if isinstance(schema, dict) else "") > 60:
            found[note] = 0.5
    return found


_ASPECTS: dict[str, Callable[[Profile], Features]] = {
    "action": lambda profile: {profile.action: 1.0} if profile.action else {},
    "name": _name,
    "parameters": _parameters,
    "wording": lambda profile: dict.fromkeys(terms(profile.summary), 1.0),
}
