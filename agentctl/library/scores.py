"""Saves eval scores, and finds those that apply to an agent as it is now."""

import time
from collections.abc import Sequence

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import InvalidInput
from agentctl.journal.journal import Journal
from agentctl.journal.scores import Score
from agentctl.library.versions import save_versions
from agentctl.project.project import Project


class AgentScores(msgspec.Struct, frozen=True):
    current: Sequence[Score] = ()
    """The current version's scores on one model, one for each eval file, lowest first."""
    is_outdated: bool = False
    """Only other versions have scores."""


def save_score(
    journal: Journal,
    agent: AgentSpec,
    *,
    model: str,
    suite: str,
    pass_rate: float,
    interval: tuple[float, float],
    cases: int,
) -> None:
    """Saves the score of a finished eval, and the version, so that `history` lists it."""
    score = Score(agent.id, agent.version, model, suite, pass_rate, *interval, cases, time.time())
    with journal.transaction():
        save_versions(journal, [agent])
        journal.scores.save(score)


def load_scores(project: Project, agent: AgentSpec) -> AgentScores:
    """Loads the scores on the model that the agent runs on, or else on the one last scored."""
    scores = project.journal.scores.for_agent(agent.id)
    version = agent.version if scores else None
    own = [score for score in scores if score.version == version]
    if not own:
        return AgentScores(is_outdated=bool(scores))
    models = {score.model for score in own}
    usual = usual_model(project, agent) if len(models) > 1 else None
    model = usual if usual in models else own[0].model
    on_model = (score for score in own if score.model == model)
    return AgentScores(sorted(on_model, key=lambda score: score.pass_rate))


def usual_model(project: Project, agent: AgentSpec) -> str | None:
    """The model that this version last answered on, or else the one that a run would choose."""
    if model := project.journal.call_history.last_model(agent.id, agent.version):
        return model
    from agentctl.project.model_selection import choose_agent_model

    try:
        return choose_agent_model(project, agent, None).ref
    except InvalidInput:  # No run could start either, for lack of a key.
        return None
