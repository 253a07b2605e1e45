"""`create`, `edit`, `rename`, `delete`, `restore` and `init`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentctl.cli import output
from agentctl.cli.shared import (
    AgentName,
    Json,
    NewName,
    complete_removed,
    open_project,
)

if TYPE_CHECKING:
    from agentctl.core.agent import AgentSpec
    from agentctl.runs.project import Project


def create(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Such as sql-reviewer.")
    ] = None,
    description: Annotated[
        str | None, typer.Option("-d", "--description", metavar="TEXT", help="What it is for.")
    ] = None,
    prompt: Annotated[
        str | None, typer.Option("--prompt", metavar="TEXT", help="Its system prompt.")
    ] = None,
    prompt_file: Annotated[
        Path | None,
        typer.Option(
            "--prompt-file", metavar="FILE", help="A file with the prompt; - for standard input."
        ),
    ] = None,
    tools: Annotated[
        str | None,
        typer.Option("--tools", metavar="A,B", help="Its tools: all unless given, '' for none."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="Its model: sonnet, openai:NAME, ..."),
    ] = None,
    temp: Annotated[bool, typer.Option("--temp", help="Put it in temp-agents/.")] = False,
    as_json: Json = False,
    drafted: Annotated[
        bool, typer.Option("--draft", help="Have the agent's model write the prompt.")
    ] = False,
    draft_model: Annotated[
        str | None, typer.Option("--draft-model", metavar="MODEL", help="Have this one write it.")
    ] = None,
) -> None:
    """Write a new agent. On a terminal, asks for what is missing.

    Example: agentctl create critic -d "Reviews SQL" --tools Read
    """
    from agentctl.cli.dialogues.creation import Draft, complete_draft
    from agentctl.cli.dialogues.terminal import abandonable
    from agentctl.cli.views.twins import warn_of_twins
    from agentctl.runs import upkeep

    project = open_project()
    draft = Draft(
        name,
        description,
        prompt,
        prompt_file,
        tools,
        model,
        "temp" if temp else "permanent",
        by_model=drafted or draft_model is not None,
        draft_model=draft_model,
    )
    with abandonable("No agent was created."):
        name, fields, prompt = complete_draft(project, draft)
    agent = upkeep.create(project, name, draft.kind, fields, prompt)
    _report(project, "Created", agent, as_json)
    warn_of_twins(project, agent)


def edit(name: AgentName, as_json: Json = False) -> None:
    """Edit an agent in $VISUAL or $EDITOR.

    The result is checked before it is saved.
    """
    from agentctl.cli.dialogues import terminal
    from agentctl.runs import upkeep

    project = open_project()
    before, kind = upkeep.open_for_edit(project, name)

    def save(text: str) -> "tuple[str, AgentSpec]":
        after = upkeep.edited(before, text)
        if text == before.text:
            return "Left unchanged:", after.parsed.spec(kind, path=before.path)
        return "Saved", upkeep.save_edit(project, before, after, kind)

    with terminal.abandonable("The edit was not saved."):
        verb, agent = terminal.edit(before.text, f"{before.name}.md", save)
    _report(project, verb, agent, as_json)


def rename(
    old: AgentName,
    new: Annotated[str, typer.Argument(metavar="NEW", help="The new name.")],
    as_json: Json = False,
) -> None:
    """Rename an agent. Its usage goes with it."""
    from agentctl.runs import upkeep
    from agentctl.runs.flows import flows_using

    project = open_project()
    before, after = upkeep.rename(project, old, new)
    _report(project, f"Renamed {before.name} to", after, as_json)
    if flows := flows_using(project, before.name):
        output.warn(f"These flows still say {before.name}: {', '.join(flows)}")


def delete(name: AgentName, as_json: Json = False) -> None:
    """Delete an agent. `restore` brings it back."""
    from agentctl.runs import upkeep
    from agentctl.runs.flows import flows_using

    project = open_project()
    name, path = upkeep.delete(project, name)
    flows = flows_using(project, name)
    if as_json:
        output.as_json({"name": name, "path": path, "flows": flows})
    elif path:
        can_undo = project.journal.removals.restorable(name)
        output.result(f"Deleted {path}" + (f" (undo: agentctl restore {name})" if can_undo else ""))
    else:
        output.result(f"Removed the registry entry of {name}, which had no file.")
    if flows:
        output.warn(f"These flows use {name}: {', '.join(flows)}")


def restore(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="As `cleanup --log` lists it.", autocompletion=complete_removed
        ),
    ],
    new_name: NewName = None,
    as_json: Json = False,
) -> None:
    """Bring back an agent that was removed or overwritten."""
    from agentctl.runs import upkeep

    project = open_project()
    restored = upkeep.restore(project, name, new_name)
    if not isinstance(restored, Path):
        _report(project, "Restored", restored, as_json)
        return
    shown = project.workspace.display(restored)
    if as_json:
        output.as_json({"name": new_name or name, "path": str(restored)})
    else:
        output.result(f"Restored {shown}")
    output.warn(f"{shown} is back as it was, and is no usable agent. `agentctl list` says why.")


def init(as_json: Json = False) -> None:
    """Make this folder a workspace. No command needs this first."""
    from agentctl.runs import upkeep

    project = open_project(here=True)
    made = upkeep.initialise(project)
    root = project.workspace.root
    if as_json:
        output.as_json({"workspace": str(root), "created": made})
    else:
        output.result(
            f"Created in {root}: {', '.join(made)}" if made else f"{root} is set up already."
        )


def _report(project: "Project", verb: str, agent: "AgentSpec", as_json: bool) -> None:
    from agentctl.cli.views.agents import agent_json, warn_if_keyless
    from agentctl.runs.usage import uses

    if as_json:
        output.as_json(agent_json(agent, *uses(project, project.catalog(), [agent])))
    else:
        output.result(f"{verb} {agent.id} ({project.workspace.display(agent.path or '')})")
    warn_if_keyless(agent)
    if not agent.remote and project.catalog().named(agent.name, "remote"):
        output.warn(f"{agent.name} now means this agent, not the remote one.")
