"""A workspace's agents, searched by meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from agentctl.core.agent import AgentSpec
from agentctl.search.embedding import Embedder, load_embedder
from agentctl.search.model_files import model_files
from agentctl.search.profile import Profile, as_words
from agentctl.search.ranking import Index
from agentctl.search.store import Store
from agentctl.search.twins import twin_pairs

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
        if agents is None:
            catalog = project.catalog()
            shadowed = catalog.shadowed()
            agents = [agent for agent in catalog.agents() if agent.path not in shadowed]
        self.agents = list(agents)
        handled = getattr(project.journal, "handled", None)
        self._uses = handled.by_agent() if handled else {}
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
        agents = self.agents
        if agent:
            agents = [agent, *(a for a in agents if (a.id, a.path) != (agent.id, agent.path))]
        if self._embedder is None:
            raise ValueError("Keywords alone cannot tell near-duplicates.")
        if len(agents) < 2:
            return []
        profiles = [Profile.of(each) for each in agents]
        pairs = twin_pairs(
            profiles, self._embedder, self._store, self._progress, of_first=agent is not None
        )
        return [(agents[first], agents[second], alike) for first, second, alike in pairs]

    def support(self, agent: AgentSpec, tasks: Sequence[str]) -> list[Found]:
        """How well this one agent fits each task. Weak means that it cannot do it."""
        index = Index([self._profile(agent)], self._embedder, self._store, self._progress)
        remote = getattr(agent, "remote", None)
        listed = {as_words(task).casefold() for task in (remote.tasks if remote else ())}

        def fit(task: str) -> Found:
            if as_words(task).casefold() in listed:
                return Found(agent, 1.0, weak=False)
            for match in index.rank(as_words(task), 1):
                return Found(agent, match.score, match.weak)
            return Found(agent, 0.0, weak=True)

        return [fit(task) for task in tasks]

    @property
    def _embedder(self) -> Embedder | None:
        return load_embedder(self._files) if self._files else None

    @cached_property
    def _index(self) -> Index:
        profiles = [self._profile(agent) for agent in self.agents]
        return Index(profiles, self._embedder, self._store, self._progress)

    def _profile(self, agent: AgentSpec) -> Profile:
        return Profile.of(agent, self._uses.get(agent.id, ()))
