"""Agents that are the same or nearly so: by version, by text, and with the model by meaning."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from agentctl.core.agent import AgentSpec
from agentctl.core.cards import card_of
from agentctl.search.profile import as_words

if TYPE_CHECKING:  # It loads numpy, which a plain run does not need.
    from agentctl.runs.search.finder import Finder

_SHARED_PERCENT = 90
# Chinese and Japanese have no spaces, so there each character stands for a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_SUREST_FIRST = ("version", "text", "meaning")


@dataclass(frozen=True)
class Twin:
    agent: AgentSpec
    by: Literal["version", "text", "meaning"]
    alike: float

    @property
    def name(self) -> str:
        return card_of(self.agent).name

    def sentence(self, of: AgentSpec) -> str:
        if self.by == "version":
            return f"It has the same prompt, tools and model as {self.name}."
        differences = {
            "its tools differ": _tools(of) != _tools(self.agent),
            "its model differs": of.model != self.agent.model,
        }
        but = " and ".join(words for words, holds in differences.items() if holds)
        return (
            f"It is nearly the same as {self.name} ({self.alike:.0%} alike in {self.by})"
            f"{but and f', though {but}'}."
        )


def twins_among(
    agents: Sequence[AgentSpec], others: Sequence[AgentSpec], finder: "Finder | None"
) -> list[list[Twin]]:
    """For each agent its twins among `others`, the surest first. `finder` is one over `others`."""
    versions = [other.version for other in others]
    found = []
    for agent, by_text in zip(agents, _by_text(agents, others), strict=True):
        version = agent.version
        twins = [
            *(Twin(o, "version", 1) for o, v in zip(others, versions, strict=True) if v == version),
            *by_text,
            *(Twin(o, "meaning", alike) for _, o, alike in (finder.twins(agent) if finder else ())),
        ]
        surest: dict[tuple[str, str | None], Twin] = {}
        for twin in sorted(twins, key=lambda twin: (_SUREST_FIRST.index(twin.by), -twin.alike)):
            # What is built on a built-in repeats its words, and is there for the few that it adds.
            if twin.agent != agent and (twin.agent.kind != "builtin" or twin.by == "version"):
                surest.setdefault((twin.agent.id, twin.agent.path), twin)
        found.append(list(surest.values()))
    return found


def _by_text(agents: Sequence[AgentSpec], others: Sequence[AgentSpec]) -> Iterator[list[Twin]]:
    from rapidfuzz import fuzz, process

    ours, theirs = [_words(agent) for agent in agents], [_words(other) for other in others]
    scores = process.cdist(ours, theirs, scorer=fuzz.ratio, score_cutoff=_SHARED_PERCENT)
    for agent, words, row in zip(agents, ours, scores, strict=True):
        yield [
            Twin(others[n], "text", float(row[n]) / 100)
            for n in row.nonzero()[0]
            if words
            and not (
                _own_subject(agent, words, theirs[n]) and _own_subject(others[n], theirs[n], words)
            )
        ]


def _words(agent: AgentSpec) -> list[str]:
    """Without its own name, which is the first thing that changes in a copy."""
    name = rf"(?<!\w){re.escape(agent.name.casefold())}(?!\w)"
    prompt = agent.prompt.casefold()
    return _WORD.findall(
        re.sub(name, "_", prompt) if as_words(agent.name) != agent.name else prompt
    )


def _own_subject(agent: AgentSpec, words: list[str], other_words: list[str]) -> bool:
    """`java-reviewer` and `go-reviewer` may be one template, and differ in the word that counts."""
    return any(w in words and w not in other_words for w in as_words(agent.name).casefold().split())


def _tools(agent: AgentSpec) -> tuple[set[str] | None, set[str]]:
    return None if agent.tools is None else set(agent.tools), set(agent.disallowed_tools)
