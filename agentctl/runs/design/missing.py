"""`run --create-missing`: a temp agent for each name that a flow calls and nobody defines."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from agentctl.core.agent import AgentSpec
from agentctl.core.cards import card_of
from agentctl.core.errors import InvalidInput
from agentctl.core.model import Usage
from agentctl.core.text import nearest
from agentctl.flow import plan
from agentctl.journal.removals import Removal
from agentctl.runs import upkeep
from agentctl.runs.agent_files import NameTaken
from agentctl.runs.design.consultant import Consultant
from agentctl.runs.design.drafts import UnusableDraft, draft_prompt, drafter
from agentctl.runs.options import Options
from agentctl.runs.parameters import Prepared
from agentctl.runs.project import Project

MOST_MISSING = 20
_MOST_TASKS = 5
_TASK_CHARACTERS = 1000
_DESCRIPTION_CHARACTERS = 120
_SLIP = 85

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Missing:
    name: str
    tasks: list[str]
    near: str | None
    removal: Removal | None

    @property
    def comes_back(self) -> bool:
        """What was deleted on purpose stays deleted."""
        return bool(self.removal and self.removal.reason == "cleaned up" and self.removal.version)

    def doubts(self) -> Iterator[str]:
        if self.near and not self.comes_back:
            yield f"{self.name} is nearly {self.near}, which exists. If that was meant, write it."
        if self.removal and not self.comes_back:
            yield (
                f"An earlier {self.name} was {self.removal.reason}. "
                f"`agentctl restore {self.name}` brings that one back."
            )


def find_missing(project: Project, prepared: Prepared) -> list[Missing]:
    if len(prepared.unknown) > MOST_MISSING:
        raise InvalidInput(
            f"The flow lacks {len(prepared.unknown)} agents, past the limit of {MOST_MISSING}.",
            "Import them, or check that this is the right workspace.",
        )
    flow = prepared.plan
    steps = [node for node in flow.nodes() if isinstance(node, plan.CallAgent)]
    known = {card_of(agent).name for agent in (*project.catalog().agents(), *flow.agents)}
    found = []
    for name in prepared.unknown:
        own = [step for step in steps if flow.agents[step.agent].name == name]
        tasks = dict.fromkeys(filter(None, (_in_words(step.prompt) for step in own)))
        near = nearest(name, known - set(prepared.unknown), 1, _SLIP)
        removal = next(iter(project.journal.removals.restorable(name)), None)
        missing = Missing(name, list(tasks)[:_MOST_TASKS], near[0] if near else None, removal)
        if not (own or missing.comes_back):
            raise InvalidInput(
                f"There is no agent {name!r}. It is only a base, so no step says what it does.",
                f"Write it with `agentctl create {name}`, or name another base.",
            )
        found.append(missing)
    return found


def create_missing(
    project: Project,
    missing: Sequence[Missing],
    options: Options,
    *,
    before_drafting: Callable[[Consultant], None],
    say: Tell,
    warn: Tell,
) -> Usage | None:
    """Writes no file until every draft is in. What they cost comes off the run's budgets."""
    drafts, spent = {}, None
    if new := [each for each in missing if not each.comes_back]:
        writer = drafter(project, warn, forced=options.forced_model, limits=options.limits)
        with closing(writer):
            before_drafting(writer)
            drafts = {each.name: _prompt_for(writer, each, warn) for each in new}
        spent = writer.spent
        writer.charge_to(options)
    for each in missing:
        try:
            if each.comes_back:
                upkeep.restore(project, each.name)
                say(f"Brought back {each.name}, which was cleaned up; its record goes on.")
            else:
                agent = _create(project, each, drafts[each.name])
                shown = project.workspace.display(agent.path or "")
                say(f"Created {shown}: {agent.description}")
        except NameTaken:
            if not project.catalog().named(each.name, "temp"):
                raise
            say(f"Another run has just made {each.name}, and this one uses it too.")
    return spent


def _prompt_for(writer: Consultant, missing: Missing, warn: Tell) -> str:
    jobs = missing.tasks or [_role(missing)]
    try:
        return draft_prompt(writer, missing.name, jobs)
    except UnusableDraft as error:
        warn(f"{error.message} {missing.name} gets a plain prompt, made of its steps' words.")
        listed = "\n".join(f"- {job}" for job in jobs)
        return (
            f"You are the {_role(missing)}. You are given tasks such as:\n{listed}\n\n"
            "Do the task that you are given, and answer briefly with the result."
        )


def _create(project: Project, missing: Missing, prompt: str) -> AgentSpec:
    role = _role(missing).capitalize()
    about = f"{role}: {missing.tasks[0]}" if missing.tasks else role
    description = textwrap.shorten(about, _DESCRIPTION_CHARACTERS, placeholder="…")
    return upkeep.create(project, missing.name, "temp", {"description": description}, prompt)


def _role(missing: Missing) -> str:
    return missing.name.replace("-", " ").replace("_", " ")


def _in_words(prompt: plan.Template) -> str:
    """With the names of values, and never the values, which may be secret."""
    words = (part if isinstance(part, str) else f"<{part.name}>" for part in prompt)
    return " ".join("".join(words).split())[:_TASK_CHARACTERS]
