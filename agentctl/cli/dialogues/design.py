"""The conversation of `design`."""

from contextlib import closing, suppress

from agentctl.cli import output
from agentctl.cli.dialogues import terminal
from agentctl.cli.views.designs import announce, show_spending, working
from agentctl.cli.views.indexing import shown_finder
from agentctl.core.agent import AgentSpec
from agentctl.core.cards import card_of
from agentctl.runs.design.consultant import Consultant
from agentctl.runs.design.designing import Brief, Designing
from agentctl.runs.design.existing import lasting_agents, relevant
from agentctl.runs.design.review import Review
from agentctl.runs.project import Project
from agentctl.search import NoEmbeddingModel


def converse(designer: Consultant, brief: Brief, *, asks: bool) -> Review:
    brief.existing = _look_for_agents(designer.project, " ".join([brief.goal, *brief.details]))
    announce("Designing", designer)
    designing = Designing(designer, brief, output.say)
    with closing(designer):
        try:
            if asks:
                with working("Thinking about the goal"):
                    questions = designing.questions()
                brief.details += _answers(questions)
            with working("Writing the flow"):
                return designing.design()
        finally:
            show_spending("Designing", designer.usages)


def wants_to_run() -> bool:
    with suppress(EOFError):
        return terminal.confirm("\nRun it now?", default=False)
    return False


def _answers(questions: list[str]) -> list[str]:
    if questions:
        output.explain("Enter skips a question, and leaves it to the designer.")
    answered = []
    for number, question in enumerate(questions, 1):
        output.say(
            output.one_line(question), label=f"\n{number}/{len(questions)} ", label_style="bold"
        )
        answered.append(f"{question} {terminal.ask('>') or '(Skipped: decide it yourself.)'}")
    return answered


def _look_for_agents(project: Project, goal: str) -> list[AgentSpec]:
    if not (agents := lasting_agents(project)):
        return []
    try:
        with shown_finder(project, agents, download=False) as finder:
            found = relevant(finder, goal)
    except NoEmbeddingModel:
        output.explain(
            "There is no embedding model yet (`agentctl find` fetches it), "
            "so existing agents are sought by keywords."
        )
        with shown_finder(project, agents, keywords=True) as finder:
            found = relevant(finder, goal)
    names = ", ".join(card_of(agent).name for agent in found)
    output.say(f"Existing agents that may fit: {names}" if found else "No existing agent fits.")
    return found
