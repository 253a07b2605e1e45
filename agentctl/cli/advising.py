"""Gets advice at the price that suits the occasion. It never downloads a model."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from agentctl.cli import output
from agentctl.cli.views.indexing import shown_finder
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError
from agentctl.runs.agent_files import Stored
from agentctl.runs.evidence.advice import Advice, advise
from agentctl.runs.project import Project
from agentctl.runs.promotion import cleaned_up, temp_agents
from agentctl.runs.search.finder import Finder
from agentctl.search import NoEmbeddingModel

BY_TEXT_ALONE = "Compared by text alone until `agentctl find` has its model."
_NOT_INDEXED = "Compared by text alone. `agentctl promote --suggest` also goes by meaning."
_INDEXED_IN_PASSING = 30
_RECALLED = 10


class _TooManyToIndex(Exception):
    pass


def full_advice(project: Project, agents: Sequence[Stored]) -> list[Advice]:
    others = project.catalog().lasting()
    if _any_to_search(others):
        with suppress(NoEmbeddingModel), shown_finder(project, others, download=False) as finder:
            return advise(project, agents, others, finder)
        output.explain(BY_TEXT_ALONE)
    return advise(project, agents, others, None)


def quick_advice(project: Project, used: Sequence[Stored]) -> list[Advice]:
    """On the agents of a run, and then on some that were cleaned up lately.

    It neither holds the run's end up nor fails it, so it may give none.
    """
    try:
        names = {agent.name for agent in (*used, *temp_agents(project))}
        earlier = (agent for agent in cleaned_up(project) if agent.name not in names)
        agents = [*used, *islice(earlier, _RECALLED)]
        others = project.catalog().lasting()
        if _any_to_search(others):
            try:
                finder = Finder(project, others, download=False, progress=_give_up_if_long)
                return advise(project, agents, others, finder)
            except NoEmbeddingModel:
                output.explain(BY_TEXT_ALONE)
            except _TooManyToIndex:
                output.explain(_NOT_INDEXED)
        return advise(project, agents, others, None)
    except (AgentctlError, OSError) as error:
        output.warn(f"There is no advice this time: {error}")
        return []


def _any_to_search(others: Sequence[AgentSpec]) -> bool:
    return any(agent.kind != "builtin" for agent in others)


def _give_up_if_long(_done: int, total: int) -> None:
    if total > _INDEXED_IN_PASSING:
        raise _TooManyToIndex
