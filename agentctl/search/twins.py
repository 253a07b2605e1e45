"""Agents that do the same job."""

from collections.abc import Sequence

import numpy as np

from agentctl.search.embedding import Embedder
from agentctl.search.profile import Profile
from agentctl.search.ranking import vectors
from agentctl.search.store import Progress, Store


def twin_pairs(
    profiles: Sequence[Profile],
    embedder: Embedder,
    store: Store,
    progress: Progress | None = None,
    *,
    of_first: bool = False,
) -> list[tuple[int, int, float]]:
    summaries = vectors([each.summary for each in profiles], embedder, store, progress)
    pairs = []
    for first in range(1 if of_first else len(profiles)):
        alike = summaries @ summaries[first]
        pairs += [
            (first, int(n), min(float(alike[n]), 1))
            for n in np.flatnonzero(alike > 0.85)
            if n > first
        ]
    return sorted(pairs, key=lambda pair: -pair[2])
