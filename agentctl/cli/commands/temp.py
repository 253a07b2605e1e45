"""`promote` and `cleanup`."""

from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli.shared import DryRun, Json, NewName, complete_temp, open_project
from agentctl.core.errors import InvalidInput

_HEADING = "Temp agents in this workspace:"


def promote(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="Temp agents, cleaned-up ones too. Default: ask.",
            autocompletion=complete_temp,
        ),
    ] = None,
    new_name: NewName = None,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite an agent of that name.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make temp agents permanent, with the uses that they have had.

    Example: agentctl promote scanner --as security-scanner
    """
    from agentctl.cli.dialogues.promotion import offer, promote_one, promoted_text
    from agentctl.runs.promotion import find_temp, temp_agents

    if new_name and len(names or ()) != 1:
        raise InvalidInput("--as renames one agent.", "Write `agentctl promote NAME --as NEW`.")
    project = open_project()
    asks = output.has_terminal()
    promoted = []
    if names:
        for agent in [find_temp(project, name) for name in dict.fromkeys(names)]:
            if made := promote_one(project, agent, asks=asks, new_name=new_name, force=force):
                (output.say if as_json else output.result)(promoted_text(project, made))
                promoted.append(made)
    elif not (agents := temp_agents(project)):
        output.say("There are no temp agents. `agentctl cleanup --log` lists cleaned-up ones.")
    elif asks:
        promoted = [made for _, made in offer(project, agents, _HEADING)]
    else:
        listed = " ".join(agent.name for agent in agents)
        raise InvalidInput(
            "There is no terminal to ask on.", f"Name them: agentctl promote {listed}"
        )
    if as_json:
        output.as_json({"promoted": [agent.name for agent in promoted]})


def cleanup(
    dry_run: DryRun = False,
    log: Annotated[bool, typer.Option("--log", help="List what was removed before.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not offer promotion first.")] = False,
    as_json: Json = False,
) -> None:
    """Remove temp agents that no live or paused run needs. `restore` brings one back."""
    from agentctl.cli.dialogues.promotion import offer
    from agentctl.cli.views import cleanup as view
    from agentctl.runs.cleanup import Cleaned, clean_all
    from agentctl.runs.promotion import temp_agents

    project = open_project()
    if log:
        removals = project.journal.removals.log()
        if as_json:
            output.as_json([view.removal_json(removal) for removal in removals])
        elif removals:
            view.show_removals(removals)
        else:
            output.say("Nothing has been removed here.")
        return
    promoted = []
    if output.has_terminal() and not (yes or dry_run):
        doomed = {name for name, _ in clean_all(project, dry_run=True).agents}
        if agents := [agent for agent in temp_agents(project) if agent.name in doomed]:
            promoted = [made.name for _, made in offer(project, agents, _HEADING)]
    cleaned = clean_all(project, dry_run=dry_run)
    if as_json:
        output.as_json({"promoted": promoted, **view.cleaned_json(cleaned)})
    elif cleaned == Cleaned():
        output.say("There is nothing to clean up.")
    else:
        view.show_cleaned(cleaned, output.result, dry_run=dry_run)
