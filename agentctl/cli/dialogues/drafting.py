"""Prompts that a model writes: `create --draft` and `run --create-missing`."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from agentctl.cli import output
from agentctl.cli.dialogues import terminal
from agentctl.cli.views.designs import announce, show_spending, working
from agentctl.core.errors import AgentctlError
from agentctl.runs.design.consultant import Consultant
from agentctl.runs.design.drafts import UnusableDraft, draft_prompt, drafter
from agentctl.runs.design.missing import Missing, create_missing, find_missing
from agentctl.runs.options import Options
from agentctl.runs.parameters import Prepared
from agentctl.runs.project import Project


def drafted_prompt(
    project: Project,
    name: str,
    description: str,
    tools: Sequence[str] | None,
    *,
    own_model: str | None,
    draft_model: str | None,
) -> str:
    with closing(drafter(project, output.warn, forced=draft_model, requested=own_model)) as writer:
        announce("Drafting", writer)
        try:
            return _until_accepted(writer, name, description, tools)
        except UnusableDraft as error:
            raise AgentctlError(
                f"{error.message} No agent was created.",
                "Try another model with --draft-model, or write it yourself with --prompt.",
            ) from None
        finally:
            show_spending("Drafting", writer.usages)


def _until_accepted(
    writer: Consultant, name: str, description: str, tools: Sequence[str] | None
) -> str:
    prompt = wish = ""
    while True:
        try:
            with working("Drafting"):
                prompt = draft_prompt(writer, name, [description], tools, wish)
        except UnusableDraft as error:
            if not prompt:
                raise
            output.warn(f"{error.message} The last draft stands.")
        if not output.has_terminal():
            return prompt
        output.say(f"\n{output.visible(prompt)}\n")
        match terminal.choose(
            "[A]ccept, [E]dit, [R]edraft:", ("accept", "edit", "redraft"), "accept"
        ):
            case "accept":
                return prompt
            case "edit":
                return terminal.edit(f"{prompt}\n", f"{name}.md", str.strip)
        change = terminal.ask("What should change? (Enter for just another try)")
        wish = f"The user turned down this draft:\n{prompt}\n\n{change or 'Write another.'}"


def supply_missing(project: Project, prepared: Prepared, options: Options) -> None:
    missing = _with_doubts_said(project, prepared)
    # The run says the model's notes, and once is enough.
    begin = partial(announce, "Drafting the missing agents", with_notes=False)
    spent = create_missing(
        project, missing, options, before_drafting=begin, say=output.say, warn=output.warn
    )
    show_spending("Drafting", [spent] if spent else [])


def foretell_missing(project: Project, prepared: Prepared) -> None:
    for each in _with_doubts_said(project, prepared):
        verb = "bring back" if each.comes_back else "draft"
        output.say(f"A real run would {verb} the temp agent {each.name}.")


def _with_doubts_said(project: Project, prepared: Prepared) -> list[Missing]:
    missing = find_missing(project, prepared)
    for each in missing:
        for doubt in each.doubts():
            output.warn(doubt)
    return missing
