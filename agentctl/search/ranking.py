"""Which agents fit a query, and how well. `benchmarks/search.py` measures a change here."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agentctl.search.embedding import Floats
from agentctl.search.keywords import Keywords, query_terms
from agentctl.search.meaning import Meaning, alignment, read_query
from agentctl.search.profile import Profile
from agentctl.search.store import Store
from agentctl.search.vectors import Vectors

_MEANING, _ALIGNMENT, _HEADLINE_WORDS, _BODY_WORDS = 0.7, 0.3, 0.03, 0.12
# A prompt of this many characters counts half. A short one only repeats the description.
_HALF_BODY = 2000
# Past prompts resemble any query more than a description does. Without this handicap, agents
# that have been used would crowd out those that have not.
_HANDICAP = 0.125
# An agent that someone wrote for the job goes before a built-in one that fits about as well.
_GENERALIST = 0.7
# So many of the best are compared with the query token by token.
_SHORTLIST = 10
# The evidence that one given agent needs, and the most that the best of many does.
_FITS, _STANDS_OUT = 0.27, 0.33


class Match(NamedTuple):
    position: int
    score: float
    weak: bool


class Index:
    """Ranks one or more agents. Without `vectors` it goes by keywords alone."""

    def __init__(self, profiles: Sequence[Profile], store: Store, vectors: Vectors | None) -> None:
        self._profiles = profiles
        self._vectors = vectors
        self._meaning = Meaning(profiles, vectors) if vectors else None
        self._headlines = Keywords([each.headline for each in profiles], store)
        self._bodies = Keywords([each.body for each in profiles], store)
        uses, lengths, generalists = np.array(
            [(len(each.uses), len(each.body), each.generalist) for each in profiles], np.float32
        ).T
        self._handicaps = _HANDICAP * uses / (uses + 2)
        self._body_weights = _BODY_WORDS * lengths / (lengths + _HALF_BODY)
        self._priors = 1 - (1 - _GENERALIST) * generalists
        # The best score that chance gives grows with the number of agents.
        self._needed = min(0.18 + 0.03 * math.log(max(len(profiles), 10)), _STANDS_OUT)

    def rank(self, query: str, limit: int) -> list[Match]:
        """Best first. An agent with nothing at all in common with the query is left out."""
        scores, evidence = self._scores(query)
        best = np.argsort(-scores, kind="stable")[:limit]
        return [_match(n, scores[n], evidence[n] < self._needed) for n in best if scores[n] > 0]

    def fit(self, query: str, position: int) -> Match:
        scores, evidence = self._scores(query, position)
        return _match(position, scores[position], evidence[position] < min(self._needed, _FITS))

    def _scores(self, query: str, wanted: int | None = None) -> tuple[Floats, Floats]:
        """What orders the agents, and what tells whether a match is more than chance."""
        terms = (
            query_terms(query, self._vectors.embedder.rarity)
            if self._vectors
            else query_terms(query)
        )
        in_body = self._body_weights * self._bodies.scores(terms)
        scores = _HEADLINE_WORDS * self._headlines.scores(terms) + in_body
        if not (self._vectors and self._meaning):
            scores /= scores + 0.1
            return scores * self._priors, scores
        vector, tokens = read_query(query, self._vectors.embedder)
        # In a script that the model cannot read, every text would mean the same.
        if len(tokens):
            scores += _MEANING * self._meaning.scores(vector) - self._handicaps
            shortlist = np.argsort(-scores, kind="stable")[:_SHORTLIST]
            compared = [*shortlist] if wanted is None else [*shortlist, wanted]
            outlines = self._vectors.of_tokens([self._profiles[n].outline for n in compared])
            aligned = [alignment(tokens, each) for each in outlines]
            # The others get the least, which keeps them in their order and below the shortlist.
            alignments = np.full_like(scores, min(aligned[:_SHORTLIST]))
            alignments[compared] = aligned
            scores += _ALIGNMENT * alignments
        # Among many long prompts, some hold any given word by chance.
        return scores * self._priors, scores - in_body / 3


def _match(position: int, score: float, weak: bool) -> Match:
    # Scores past .8 are bent towards 1, so that the best ones stay apart.
    shown = max(score, 0) if score < 0.8 else 1 - 0.04 / (score - 0.6)
    return Match(int(position), float(shown), bool(weak))
