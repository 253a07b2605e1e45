"""How near in meaning a query is to each agent."""

from collections.abc import Sequence

import numpy as np

from agentctl.search.embedding import MAX_CHARACTERS, Embedder, Floats, unit
from agentctl.search.keywords import content_words
from agentctl.search.profile import Profile
from agentctl.search.vectors import Vectors

# An agent's own words count for as much as this many past uses.
_OWN_WEIGHT = 2
# The share of its one nearest text, which finds an agent by one of several skills.
_NEAREST_SHARE = 0.3
# How much scatter among past uses it takes before a direction counts for less.
_SCATTER_PRIOR = 2
_FEW_WORDS = 3


def read_query(query: str, embedder: Embedder) -> tuple[Floats, Floats]:
    """Its vector and its tokens'. The model takes a short phrase narrowly, so its words join in."""
    vector, tokens = embedder.read(query)
    words = content_words(query[:MAX_CHARACTERS])
    if 1 < len(words) <= _FEW_WORDS:
        alone = unit(np.sum([embedder.embed(word) for word in words], axis=0))
        # All lone words lean towards the empty text, and so towards any terse description.
        empty = embedder.embed("")
        vector = unit(vector + alone - (alone @ empty) * empty)
    return vector, tokens


class Meaning:
    def __init__(self, profiles: Sequence[Profile], vectors: Vectors) -> None:
        own = [each.statements for each in profiles]
        rows = vectors.of_groups([*own, *([use] for each in profiles for use in each.uses)])
        stated = np.array([len(texts) for texts in own])
        used = np.array([len(each.uses) for each in profiles])
        self._rows = rows
        self._owners = np.repeat(np.tile(np.arange(len(own)), 2), np.concatenate([stated, used]))

        statements, uses = np.split(rows, [stated.sum()])
        starts = np.cumsum(stated) - stated
        summaries = statements[starts]
        rest = unit(np.add.reduceat(statements, starts) - summaries)
        sums = _OWN_WEIGHT * unit(summaries + rest)
        self._damping = None
        if len(uses):
            users = self._owners[len(statements) :]
            sums[used > 0] += np.add.reduceat(uses, (np.cumsum(used) - used)[used > 0])
            means = sums / (_OWN_WEIGHT + used[:, None]).astype(np.float32)
            self._damping = _damping(uses - means[users])
        self._centres = self._damped(sums)

    def scores(self, query: Floats) -> Floats:
        nearest = np.full(len(self._centres), -1, np.float32)
        np.maximum.at(nearest, self._owners, self._rows @ query)
        central = self._centres @ self._damped(query)
        scores: Floats = (1 - _NEAREST_SHARE) * central + _NEAREST_SHARE * nearest
        return scores

    def _damped(self, vectors: Floats) -> Floats:
        return unit(vectors if self._damping is None else vectors @ self._damping)


def _damping(scatter: Floats) -> Floats:
    """Shrinks the directions in which one agent's prompts differ: their wording, not their job."""
    spread = np.eye(scatter.shape[1], dtype=np.float32) + scatter.T @ scatter / _SCATTER_PRIOR
    return np.linalg.inv(np.linalg.cholesky(spread)).T.astype(np.float32)


def alignment(query_tokens: Floats, tokens: Floats) -> float:
    """How well each of the query's tokens is matched. The model makes telling ones longer."""
    if not len(query_tokens) or not len(tokens):
        return 0.0
    weights = (query_tokens**2).sum(axis=1)
    return float(weights @ (unit(query_tokens) @ tokens.T).max(axis=1) / weights.sum())
