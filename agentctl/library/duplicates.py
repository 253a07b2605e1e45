"""Finds duplicate agents: by version hash, by similar text, and by embeddings."""

import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING, Literal

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.cards import build_card
from agentctl.search.profile import split_name

if TYPE_CHECKING:  # It loads numpy, which a plain run does not need.
    from agentctl.project.finder import AgentFinder

_MIN_TEXT_SIMILARITY = 90
# The most word pairs that a duplicate can lack, for each word: a dropped word breaks two.
_PAIRS_LOST = 4 * (100 - _MIN_TEXT_SIMILARITY) / (200 - _MIN_TEXT_SIMILARITY)
# Chinese and Japanese have no spaces, so there each character stands for a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
# Among very many similar agents, the best match of the first batch that has one will do.
_BATCH = 200
_MATCH_PRIORITY = ("version", "text", "meaning")


class Duplicate(msgspec.Struct, frozen=True):
    agent: AgentSpec
    matched_by: Literal["version", "text", "meaning"]
    similarity: float

    @property
    def name(self) -> str:
        return build_card(self.agent).name

    def describe(self, original: AgentSpec) -> str:
        if self.matched_by == "version":
            return f"It has the same prompt, tools and model as {self.name}."
        differences = {
            "its tools differ": _tool_sets(original) != _tool_sets(self.agent),
            "its model differs": original.model != self.agent.model,
        }
        caveats = " and ".join(text for text, applies in differences.items() if applies)
        score = f"{self.similarity:.0%} alike in {self.matched_by}"
        return f"It is nearly the same as {self.name} ({score}){caveats and f', though {caveats}'}."


def find_duplicates(
    agents: Sequence[AgentSpec], others: Sequence[AgentSpec], finder: "AgentFinder | None"
) -> list[list[Duplicate]]:
    """Returns each agent's duplicates in `others`, best first. `finder` must index `others`."""
    by_version = defaultdict(list)
    for other in others:
        by_version[other.version].append(Duplicate(other, "version", 1))
    results = []
    for agent, by_text in zip(agents, _find_text_duplicates(agents, others), strict=True):
        pairs = finder.find_duplicates(agent) if finder else ()
        by_meaning = (Duplicate(other, "meaning", score) for _, other, score in pairs)
        matches = [*by_version[agent.version], *by_text, *by_meaning]
        matches.sort(key=lambda match: (_MATCH_PRIORITY.index(match.matched_by), -match.similarity))
        best: dict[tuple[str, str | None], Duplicate] = {}
        for match in matches:
            # An agent based on a built-in repeats its prompt on purpose, to add a few words.
            extends_builtin = match.agent.kind == "builtin" and match.matched_by != "version"
            if match.agent != agent and not extends_builtin:
                best.setdefault((match.agent.id, match.agent.path), match)
        results.append(list(best.values()))
    return results


class KeptAgents:
    """A growing set of agents, indexed to find a duplicate without comparing every pair."""

    def __init__(self, agents: Sequence[AgentSpec], finder: "AgentFinder | None") -> None:
        """`agents` are all that may be looked up or added. `finder` must index them."""
        self._agents = {agent.name: agent for agent in agents}
        self._words = {agent.name: _prompt_words(agent) for agent in agents}
        self._pair_counts = Counter(p for words in self._words.values() for p in _pairs(words))
        self._word_counts = Counter(w for words in self._words.values() for w in set(words))
        self._by_meaning: dict[str, list[Duplicate]] = defaultdict(list)
        for one, other, score in finder.find_duplicates() if finder else ():
            self._by_meaning[one.name].append(Duplicate(other, "meaning", score))
            self._by_meaning[other.name].append(Duplicate(one, "meaning", score))
        self._kept: dict[str, int] = {}
        self._by_version: dict[str, AgentSpec] = {}
        self._by_pair: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._by_word: dict[str, list[str]] = defaultdict(list)
        self._by_subject: dict[str, list[str]] = defaultdict(list)

    def add(self, agent: AgentSpec) -> None:
        name = agent.name
        self._kept[name] = len(self._kept)
        self._by_version.setdefault(agent.version, agent)
        for pair in self._rarest_pairs(name):
            self._by_pair[pair].append(name)
        for word in {"", *self._words[name]}:
            self._by_word[word].append(name)
        self._by_subject[self._subject(name)].append(name)

    def duplicate_of(self, agent: AgentSpec) -> Duplicate | None:
        """A match among those added: by version, else by text, else by meaning."""
        from rapidfuzz import fuzz, process

        if same := self._by_version.get(agent.version):
            return Duplicate(same, "version", 1)
        words, candidates = self._words[agent.name], self._text_candidates(agent.name)
        while batch := set(islice(candidates, _BATCH)):
            names = sorted(batch, key=self._kept.__getitem__)
            texts = [self._words[name] for name in names]
            for theirs, score, position in process.extract(
                words, texts, scorer=fuzz.ratio, score_cutoff=_MIN_TEXT_SIMILARITY, limit=None
            ):
                other = self._agents[names[position]]
                if _share_subject(agent, words, other, theirs):
                    return Duplicate(other, "text", score / 100)
        return next((d for d in self._by_meaning[agent.name] if d.agent.name in self._kept), None)

    def _text_candidates(self, name: str) -> Iterator[str]:
        """The shorter of two lists, each of which holds every duplicate by text."""
        by_pair = [self._by_pair[pair] for pair in self._rarest_pairs(name)]
        # One of two duplicates has the other's subject in its prompt.
        by_subject = [self._by_subject[word] for word in {"", *self._words[name]}]
        by_subject.append(self._by_word[self._subject(name)])
        groups = min(by_pair, by_subject, key=lambda lists: sum(map(len, lists)))
        shortest_first = sorted(groups, key=len)
        return chain.from_iterable(shortest_first)

    def _rarest_pairs(self, name: str) -> list[tuple[str, str]]:
        """So many of a prompt's rarest word pairs that two duplicates have one in common."""
        words = self._words[name]
        ranked = sorted((self._pair_counts[pair], pair) for pair in _pairs(words))
        return [pair for _, pair in ranked[: math.ceil(len(words) * _PAIRS_LOST) + 1]]

    def _subject(self, name: str) -> str:
        """The rarest word of the name that is in the prompt too; empty if there is none."""
        found = (word for word in split_name(name).casefold().split() if word in self._words[name])
        return min(found, key=self._word_counts.__getitem__, default="")


def _pairs(words: list[str]) -> set[tuple[str, str]]:
    return set(pairwise(["", *words]))


def _share_subject(one: AgentSpec, words: list[str], other: AgentSpec, theirs: list[str]) -> bool:
    return not (
        _has_distinct_subject(one, words, theirs) and _has_distinct_subject(other, theirs, words)
    )


def _find_text_duplicates(
    agents: Sequence[AgentSpec], others: Sequence[AgentSpec]
) -> Iterator[list[Duplicate]]:
    from rapidfuzz import fuzz, process

    ours, theirs = list(map(_prompt_words, agents)), list(map(_prompt_words, others))
    scores = process.cdist(ours, theirs, scorer=fuzz.ratio, score_cutoff=_MIN_TEXT_SIMILARITY)
    for agent, words, row in zip(agents, ours, scores, strict=True):
        yield [
            Duplicate(others[n], "text", float(row[n]) / 100)
            for n in (row.nonzero()[0] if words else ())
            if _share_subject(agent, words, others[n], theirs[n])
        ]


def _prompt_words(agent: AgentSpec) -> list[str]:
    """Splits the prompt into words, masking the agent's name, which a copy usually changes."""
    name, prompt = agent.name.casefold(), agent.prompt.casefold()
    if name in prompt and split_name(agent.name) != agent.name:
        prompt = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "_", prompt)
    # Interned, or the words of ten thousand prompts would be millions of objects.
    return list(map(sys.intern, _WORD.findall(prompt)))


def _has_distinct_subject(agent: AgentSpec, words: list[str], other_words: list[str]) -> bool:
    """Whether a word of its name is only in its own prompt, as in `java-` and `go-reviewer`."""
    name_words = split_name(agent.name).casefold().split()
    return any(word in words and word not in other_words for word in name_words)


def _tool_sets(agent: AgentSpec) -> tuple[set[str] | None, set[str]]:
    return None if agent.tools is None else set(agent.tools), set(agent.disallowed_tools)
