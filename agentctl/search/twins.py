"""Agents that do the same job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from agentctl.search.embedding import Floats, unit
from agentctl.search.profile import Profile, as_words
from agentctl.search.vectors import Vectors

# The cosine that descriptions need. Long ones share more by chance than short ones do.
_ALIKE, _ALIKE_IF_SHORT, _ALIKE_IF_NAMESAKES = 0.84, 0.76, 0.6
_SHORT_WORDS = 20
# Siblings read alike too, but `python-pro` fits its own description far better than Java's.
_NAME_PREFERENCE = 0.08
_TITLES = frozenset({"agent", "developer", "engineer", "expert", "pro", "specialist"})
# A shorter prompt can be a placeholder that unrelated agents share.
_TELLING_PROMPT = 200
# These bound the answer and the memory, even for ten thousand copies of one agent.
_NEIGHBOURS = 8
_ROWS_AT_ONCE = 256

Pair = tuple[int, int]


def twin_pairs(
    profiles: Sequence[Profile], vectors: Vectors, *, of_first: bool = False
) -> list[tuple[int, int, float]]:
    """Two positions and their likeness, the most alike first."""
    rows = vectors.of_groups([(each.summary, each.gist) for each in profiles])
    gists, centres = rows[1::2], unit(rows[::2] + rows[1::2])
    close = {
        pair: alike
        for pair, alike in _neighbours(centres, 1 if of_first else len(profiles))
        if alike >= _needed(profiles[pair[0]], profiles[pair[1]])
    }
    named = sorted({position for pair in close for position in pair})
    names = dict(zip(named, vectors.of([as_words(profiles[n].name) for n in named]), strict=True))
    found = {
        (a, b): min(alike, 1.0)
        for (a, b), alike in close.items()
        if (names[a] - names[b]) @ (gists[a] - gists[b]) / 2 < _NAME_PREFERENCE
    }
    found |= dict.fromkeys(_same_prompts(profiles, of_first), 1.0)
    return sorted(((*pair, alike) for pair, alike in found.items()), key=lambda p: (-p[2], p))


def _neighbours(centres: Floats, count: int) -> Iterator[tuple[Pair, float]]:
    """For each of the first `count`, the nearest among those that come after it."""
    for start in range(0, count, _ROWS_AT_ONCE):
        block = centres[start : min(start + _ROWS_AT_ONCE, count)] @ centres.T
        for first, row in enumerate(block, start):
            near = first + 1 + np.flatnonzero(row[first + 1 :] >= _ALIKE_IF_NAMESAKES)
            for second in near[np.argsort(-row[near], kind="stable")[:_NEIGHBOURS]]:
                yield (first, int(second)), float(row[second])


def _needed(one: Profile, other: Profile) -> float:
    shorter, longer = sorted((_role(one.name), _role(other.name)), key=len)
    # Collections put their own words in front: `api-scaffolding-django-pro`, `django-developer`.
    if shorter and longer[-len(shorter) :] == shorter:
        return _ALIKE_IF_NAMESAKES
    is_short = max(len(each.gist.split()) for each in (one, other)) <= _SHORT_WORDS
    return _ALIKE_IF_SHORT if is_short else _ALIKE


def _role(name: str) -> list[str]:
    return [word for word in as_words(name).casefold().split() if word not in _TITLES]


def _same_prompts(profiles: Sequence[Profile], of_first: bool) -> Iterator[Pair]:
    groups = defaultdict(list)
    for position, each in enumerate(profiles):
        if len(each.body) >= _TELLING_PROMPT:
            groups[hash(tuple(each.body.split()))].append(position)
    for first, *copies in groups.values():
        if first == 0 or not of_first:
            yield from ((first, copy) for copy in copies)
