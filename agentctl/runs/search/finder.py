"""A workspace's agents, searched by meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from agentctl.core.agent import AgentSpec
from agentctl.search.embedding import load_embedder
from agentctl.search.model_files import model_files
from agentctl.search.profile import Profile, as_words
from agentctl.search.ranking import Index
from agentctl.search.store import Store
from agentctl.search.vectors import Vectors

if TYPE_CHECKING:
    from agentctl.runs.project import Project


@dataclass(frozen=True)
class Found:
    agent: AgentSpec
    score: float
    """From 0 to 1."""
    weak: bool


class Finder:
    """The agents as they were when it was made. Any thread may use it from then on.

    `agents` defaults to those that a flow can reach. `keywords` needs no model; otherwise a
    missing one is fetched if `download` allows it, or NoEmbeddingModel is raised. `progress`
    hears how many of the texts that were not in the cache are embedded, and of how many.
    """

    def __init__(
        self,
        project: "Project",
        agents: Sequence[AgentSpec] | None = None,
        *,
        keywords: bool = False,
        download: bool = True,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self._files = None if keywords else model_files(project.env, download=download)
        self.agents = project.catalog().reachable() if agents is None else list(agents)
        self._uses = project.journal.recorded.handled_well()
        self._progress = progress
        self._store = Store()

    def search(self, queries: Sequence[str], limit: int = 5) -> list[list[Found]]:
        """For each query its best matches, best first. A blank query has none."""
        return [
            [
                Found(self.agents[match.position], match.score, match.weak)
                for match in self._index.rank(query, limit)
            ]
            if self.agents and query.strip()
            else []
            for query in queries
        ]

    def twins(self, agent: AgentSpec | None = None) -> list[tuple[AgentSpec, AgentSpec, float]]:
        """Near-duplicates among the agents, or of `agent` with the others; most alike first."""
        from agentctl.search.twins import twin_pairs

        if self._vectors is None:
            raise ValueError("Keywords alone cannot tell near-duplicates.")
        agents = self._led_by(agent) if agent else self.agents
        if len(agents) < 2:
            return []
        profiles = [Profile.of(each) for each in agents]
        pairs = twin_pairs(profiles, self._vectors, of_first=agent is not None)
        return [(agents[first], agents[second], alike) for first, second, alike in pairs]

    def support(self, agent: AgentSpec, tasks: Sequence[str]) -> list[Found]:
        """How well this one agent fits each task. Weak means that it cannot do it."""
        # The other agents tell which words are rare, so this agrees with `search`.
        if agent in self.agents:
            index, position = self._index, self.agents.index(agent)
        else:
            index, position = self._index_of(self._led_by(agent)), 0
        listed = {_plain(task) for task in (agent.remote.tasks if agent.remote else ())}

        def fit(task: str) -> Found:
            if _plain(task) in listed:
                return Found(agent, 1.0, weak=False)
            match = index.fit(task if " " in task else as_words(task), position)
            return Found(agent, match.score, match.weak)

        return [fit(task) for task in tasks]

    def _led_by(self, agent: AgentSpec) -> list[AgentSpec]:
        others = (each for each in self.agents if (each.id, each.path) != (agent.id, agent.path))
        return [agent, *others]

    @cached_property
    def _vectors(self) -> Vectors | None:
        if self._files is None:
            return None
        return Vectors(load_embedder(self._files), self._store, self._progress)

    @cached_property
    def _index(self) -> Index:
        return self._index_of(self.agents)

    def _index_of(self, agents: Sequence[AgentSpec]) -> Index:
        profiles = [Profile.of(agent, self._uses.get(agent.id, ())) for agent in agents]
        return Index(profiles, self._store, self._vectors)


def _plain(task: str) -> str:
    return as_words(task.casefold())
