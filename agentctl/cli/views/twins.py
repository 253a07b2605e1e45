"""Points out near-duplicates in passing, which is no reason to download a model."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from agentctl.cli import output
from agentctl.cli.views.indexing import shown_finder
from agentctl.core.agent import AgentSpec
from agentctl.core.cards import card_of
from agentctl.runs.project import Project
from agentctl.runs.search.finder import Finder
from agentctl.search import NoEmbeddingModel

_SHOWN = 3


@contextmanager
def finder_at_hand(project: Project, agents: Sequence[AgentSpec]) -> Iterator[Finder | None]:
    with ExitStack() as stack:
        try:
            finder = stack.enter_context(shown_finder(project, agents, download=False))
        except NoEmbeddingModel:
            finder = None
            if sum(agent.kind != "builtin" for agent in agents) > 1:
                output.explain("Near-duplicates are sought once `agentctl find` has its model.")
        yield finder


def warn_of_twins(project: Project, agent: AgentSpec) -> None:
    with finder_at_hand(project, project.catalog().agents()) as finder:
        twins = finder.twins(agent) if finder else []
    for _, twin, alike in twins[:_SHOWN]:
        name = card_of(twin).name
        output.warn(f"{agent.name} is nearly the same as {name} ({alike:.0%} alike).")
    if twins:
        output.explain(f"To use that one instead: agentctl delete {agent.name}")
