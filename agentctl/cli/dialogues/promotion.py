"""Offers temp agents for promotion."""

import textwrap
from collections.abc import Callable, Iterator, Sequence

import yaml

from agentctl.catalog.agent_file import powers
from agentctl.catalog.names import check_new_name
from agentctl.cli import output
from agentctl.cli.dialogues import terminal
from agentctl.cli.views.advice import say_advice
from agentctl.cli.views.figures import money
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.core.text import counted
from agentctl.runs import upkeep
from agentctl.runs.agent_files import NameTaken, Stored
from agentctl.runs.evidence.advice import PROMOTE, Advice
from agentctl.runs.project import Project
from agentctl.runs.promotion import Candidate, candidates, promote

_NARROWEST_DESCRIPTION = 8


def offer(
    project: Project,
    agents: list[Stored],
    heading: str,
    *,
    force: bool = False,
    advice: Sequence[Advice] = (),
) -> Iterator[tuple[Stored, AgentSpec]]:
    """The dialogue. Yields each promotion as it is made, since Ctrl-C may come before the next.

    `advice` is for `agents`, in their order. Any beyond those is for agents that are not on offer.
    """
    _show_candidates(candidates(project, agents), heading, advice)
    for other in advice[len(agents) :]:
        if other.recommendation == PROMOTE:
            output.explain(f"Cleaned up earlier, but worth keeping: agentctl promote {other.name}")
    if not terminal.confirm("\nSave as permanent agents?", default=True):
        return
    question = "Select agents to save (space-separated numbers, or 'none'):"
    for agent in (agents[n] for n in terminal.select(question, [each.name for each in agents])):
        if promoted := _decide(project, agent, force):
            output.say(promoted_text(project, promoted), "green")
            yield agent, promoted


def promote_one(
    project: Project,
    agent: Stored,
    *,
    asks: bool,
    edited: Stored | None = None,
    new_name: str | None = None,
    force: bool = False,
) -> AgentSpec | None:
    """None when the person backs out."""
    if gained := powers((edited or agent).parsed):
        output.warn(f"{agent.name} has settings that take effect for a permanent agent:")
        output.say(textwrap.indent(yaml.safe_dump(gained, sort_keys=False).rstrip(), "    "))
        if asks and not terminal.confirm("Promote it with these?", default=False):
            return None
    while True:
        try:
            return promote(project, agent, edited=edited, new_name=new_name, force=force)
        except NameTaken as taken:
            if not asks:
                raise
            output.say(taken.message)
        way = terminal.choose("[R]ename, [O]verwrite, [S]kip:", ("rename", "overwrite", "skip"))
        if way == "skip":
            return None
        force = way == "overwrite"
        new_name = new_name if force else _ask_name()


def promote_each(
    project: Project,
    agents: list[Stored],
    report: Callable[[str], None],
    *,
    asks: bool,
    new_name: str | None = None,
    force: bool = False,
) -> Iterator[AgentSpec | AgentctlError]:
    """One that is refused does not stop the others; its error is shown, and yielded."""
    for agent in agents:
        try:
            if made := promote_one(project, agent, asks=asks, new_name=new_name, force=force):
                report(promoted_text(project, made))
                yield made
        except AgentctlError as error:
            output.error(error)
            yield error


def promoted_text(project: Project, agent: AgentSpec) -> str:
    return f"Promoted {agent.id} to {project.workspace.display(agent.path or '')}"


def _show_candidates(offered: Sequence[Candidate], heading: str, advice: Sequence[Advice]) -> None:
    records = [_record(candidate) for candidate in offered]
    descriptions = [output.one_line(candidate.agent.parsed.description) for candidate in offered]
    names = max(len(candidate.name) for candidate in offered)
    room = output.console(stderr=True).width - names - max(map(len, records)) - 12
    width = min(max(map(len, descriptions)), max(room, _NARROWEST_DESCRIPTION))
    output.say(f"\n{heading}", "bold")
    for number, (candidate, text, record) in enumerate(
        zip(offered, descriptions, records, strict=True), 1
    ):
        text = text if len(text) <= width else text[: width - 1] + "…"
        output.say(f"{number:>3}. {candidate.name:<{names}}   {text:<{width}}   {record}")
        if advice:
            say_advice(advice[number - 1])


def _record(candidate: Candidate) -> str:
    tally = candidate.tally
    if not tally.calls:
        return "not used"
    cost = "" if tally.cost is None else f", {money(tally.cost)}"
    return f"used {counted(tally.calls, 'time')}, {tally.passed} passed{cost}"


def _decide(project: Project, agent: Stored, force: bool) -> AgentSpec | None:
    def promote_edited(text: str) -> AgentSpec | None:
        edited = upkeep.edited(agent, text, may_rename=True)
        return promote_one(project, agent, asks=True, edited=edited, force=force)

    while True:
        question = f"{agent.name}: [P]romote as-is, [E]dit first, [S]kip:"
        way = terminal.choose(question, ("promote", "edit", "skip"))
        try:
            if way == "edit":
                return terminal.edit(agent.text, f"{agent.name}.md", promote_edited)
            return promote_one(project, agent, asks=True, force=force) if way == "promote" else None
        except AgentctlError as error:
            output.error(error)


def _ask_name() -> str:
    while True:
        try:
            return check_new_name(terminal.ask_until_given("New name:"))
        except InvalidInput as error:
            output.error(error)
