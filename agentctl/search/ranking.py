"""Which agents fit a query, and how well."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agentctl.search.embedding import Embedder, Floats, unit
from agentctl.search.keywords import Keywords
from agentctl.search.profile import Profile
from agentctl.search.store import Progress, Store


class Match(NamedTuple):
    position: int
    score: float
    weak: bool


def vectors(
    texts: Sequence[str], embedder: Embedder, store: Store, progress: Progress | None = None
) -> Floats:
    values = store.values(embedder.identity, texts, lambda t: embedder.embed(t).tobytes(), progress)
    return np.frombuffer(b"".join(values), np.float32).reshape(len(texts), -1)


class Index:
    """Without an embedder it ranks by keywords alone."""

    def __init__(
        self,
        profiles: Sequence[Profile],
        embedder: Embedder | None,
        store: Store,
        progress: Progress | None = None,
    ) -> None:
        self._embedder = embedder
        self._keywords = Keywords(profiles, store)
        if embedder:
            texts = [[each.summary, *each.abilities, *each.uses] for each in profiles]
            flat = vectors([text for own in texts for text in own], embedder, store, progress)
            starts = np.cumsum([0, *map(len, texts)])[:-1]
            self._centres = unit(np.add.reduceat(flat, starts) + flat[starts])
            uses = np.array([len(each.uses) for each in profiles])
            self._handicap = 0.1 * uses / (uses + 2)

    def rank(self, query: str, limit: int) -> list[Match]:
        words = self._keywords.scores(query)
        if self._embedder:
            cosines = self._centres @ self._embedder.embed(query)
            scores, weak = cosines - self._handicap + 0.5 * words / (words + 10), cosines < 0.24
        else:
            scores, weak = words / (words + 10), words == 0
        best = np.argsort(-scores, kind="stable")[:limit]
        return [Match(int(n), float(np.clip(scores[n], 0, 1)), bool(weak[n])) for n in best]
