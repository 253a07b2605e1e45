"""`prune`."""

from enum import StrEnum
from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli.shared import (
    DryRun,
    Json,
    Yes,
    open_up_to_date,
)


class Part(StrEnum):
    AGENTS = "agents"
    RUNS = "runs"


def prune(
    unused: Annotated[
        str, typer.Option("--unused", metavar="TIME", help="Agents not called for this long.")
    ] = "90d",
    older_than: Annotated[
        str, typer.Option("--older-than", metavar="TIME", help="Runs that ended this long ago.")
    ] = "30d",
    only: Annotated[Part | None, typer.Option("--only", help="Leave the other alone.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Remove unused, failing and duplicate agents; trim old runs.

    `restore` brings an agent back. A trimmed run keeps its counts and loses its
    log for good.

    Example: agentctl prune --only agents --unused 60d
    """
    from agentctl.cli.dialogues import pruning
    from agentctl.cli.views.pruning import proposal_json
    from agentctl.runs.clock import parse_since
    from agentctl.runs.evidence.trimming import OldRuns, has_space_to_give, old_runs

    since, before = parse_since(unused, "--unused"), parse_since(older_than, "--older-than")
    project = open_up_to_date()
    findings = [] if only is Part.RUNS else pruning.examine_agents(project, since)
    old = OldRuns() if only is Part.AGENTS else old_runs(project, before)
    agents, runs = [finding for finding in findings if not finding.needed], old.runs
    asks = output.has_terminal() and not (yes or dry_run)
    acts = asks or (yes and not dry_run)
    if asks or not as_json:
        pruning.show_proposal(findings, old, to_stderr=asks)
    if not (agents or runs):
        output.say("There is nothing to prune.")
    elif asks:
        agents, runs = pruning.choose(agents, runs)
    elif not acts:
        agents, runs = [], []
        output.say(f"Nothing was changed.{'' if dry_run else ' To do all this, add --yes.'}")

    report = output.say if as_json else output.result
    pruning.remove(project, agents, report)
    trimmed = pruning.trim_runs(project, runs, before, report)
    compacts = acts and only is not Part.AGENTS and (trimmed or has_space_to_give(project))
    freed = pruning.give_space_back(project, report) if compacts else 0
    if as_json:
        done = {"removed": [agent.name for agent in agents], "trimmed": trimmed}
        output.as_json({**proposal_json(findings, old), **done, "freedBytes": freed})
