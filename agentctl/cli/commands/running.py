"""`run` and `resume`."""

import atexit
import gc
import re
from typing import TYPE_CHECKING, Annotated

import typer
from typer.core import TyperCommand

from agentctl.cli import output
from agentctl.cli import run_flags as flags
from agentctl.cli.shared import (
    DryRun,
    Expression,
    FlowName,
    Json,
    Model,
    Parameters,
    complete_run,
    directory_of,
    open_project,
)

if TYPE_CHECKING:
    from typer._click import Context


class RunCommand(TyperCommand):
    """Lets `--reuse` stand with or without a run's id, which Typer cannot declare."""

    def parse_args(self, ctx: "Context", args: list[str]) -> list[str]:
        rewritten = []
        for word, following in zip(args, [*args[1:], ""], strict=False):
            is_bare = word == "--reuse" and not re.fullmatch(r"[0-9a-f]{3,8}|last", following)
            rewritten.append("--reuse=" if is_bare else word)
        return super().parse_args(ctx, rewritten)


def run(
    ctx: typer.Context,
    flow: FlowName = None,
    expression: Expression = None,
    parameters: Parameters = None,
    model: Model = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve every checkpoint.")] = False,
    promote: flags.Promote = None,
    keep_temp: flags.KeepTemp = False,
    reuse: Annotated[
        str | None,
        typer.Option(
            "--reuse",
            metavar="[RUN]",
            help="Take unchanged answers from an earlier run (this flow's latest).",
            autocompletion=complete_run,
        ),
    ] = None,
    allow: flags.Allow = None,
    add_dir: flags.AddDir = None,
    budget: flags.Budget = None,
    token_budget: flags.TokenBudget = None,
    max_parallel: flags.MaxParallel = None,
    rate: flags.Rate = None,
    timeout: flags.Timeout = None,
    max_turns: flags.MaxTurns = None,
    max_tokens: flags.MaxTokens = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    create_missing: Annotated[
        bool, typer.Option("--create-missing", help="Draft a temp agent for each unknown name.")
    ] = False,
    detach: flags.Detach = False,
) -> None:
    """Run a flow, then keep or clean up its temp agents.

    Example: agentctl run release-notes -p COUNT=20 --model sonnet
    """
    # Collecting after every 700 objects, and all of them at the exit, takes a third of a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

    from agentctl.cli.dialogues.trust import offer_trust
    from agentctl.cli.flow_input import flow_text
    from agentctl.cli.launch import launch
    from agentctl.runs.parameters import given_values

    project, options = open_project(), flags.options_from(ctx)
    offer_trust(project, asks=not dry_run)
    given = given_values(parameters or (), project.env)
    code = launch(
        ctx,
        project,
        flow_text(project, flow, expression),
        given,
        options,
        reuse=reuse,
        create_missing=create_missing,
        dry_run=dry_run,
        as_json=as_json,
    )
    raise typer.Exit(code)


def resume(
    ctx: typer.Context,
    run_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]", help="Default: the latest unfinished run.", autocompletion=complete_run
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve what waits.")] = False,
    answer: Annotated[
        str | None, typer.Option("--answer", metavar="TEXT", help="Approve it with this answer.")
    ] = None,
    reject: Annotated[bool, typer.Option("--reject", help="Reject what waits.")] = False,
    at: Annotated[
        str | None, typer.Option("--at", metavar="ID", help="Answer only this one of several.")
    ] = None,
    parameters: Parameters = None,
    model: Model = None,
    promote: flags.Promote = None,
    keep_temp: flags.KeepTemp = False,
    allow: flags.Allow = None,
    add_dir: flags.AddDir = None,
    budget: flags.Budget = None,
    token_budget: flags.TokenBudget = None,
    max_parallel: flags.MaxParallel = None,
    rate: flags.Rate = None,
    timeout: flags.Timeout = None,
    max_turns: flags.MaxTurns = None,
    max_tokens: flags.MaxTokens = None,
    dry_run: DryRun = False,
    as_json: Json = False,
    detach: flags.Detach = False,
    local: Annotated[
        bool,
        typer.Option("--local", help="Go on here, not in Temporal.", rich_help_panel="Temporal"),
    ] = False,
) -> None:
    """Go on with a paused, failed or interrupted run. No finished step is repeated.

    Example: agentctl resume --yes
    """
    from agentctl.cli.conduct import conduct
    from agentctl.cli.dialogues.parameters import ask_parameter
    from agentctl.cli.dialogues.trust import offer_trust
    from agentctl.cli.distant import Distant
    from agentctl.cli.launch import check_for_workers
    from agentctl.cli.temporal_flags import refuse_without_address
    from agentctl.cli.views.downloads import fetch_chosen
    from agentctl.cli.views.previews import preview_json, show_preview
    from agentctl.runs.choices import choose_models
    from agentctl.runs.history import find_run, latest_unfinished
    from agentctl.runs.parameters import given_values, secrets_again
    from agentctl.runs.person import replies_for
    from agentctl.runs.preview import preview
    from agentctl.runs.readiness import check_ready
    from agentctl.runs.run import reopen
    from agentctl.runs.secrets import Secrets
    from agentctl.runs.usage import catch_up

    project = open_project()
    distant = Distant(project, ctx).refresh(run_id)
    record = find_run(project, run_id) if run_id else latest_unfinished(project)
    server = None if dry_run else distant.server_for(record, local=local)
    if server is None and not dry_run and (detach or not local):
        refuse_without_address(ctx)
    with reopen(project, record) as reopened:
        waiting = reopened.past(Secrets({}, {})).waiting
        replies = replies_for(waiting, yes=yes, reject=reject, answer=answer, at=at)
        if dry_run and as_json:
            output.as_json(preview_json(reopened, preview(reopened, replies)))
            return
        if dry_run:
            show_preview(reopened, preview(reopened, replies))
            return
        offer_trust(project, asks=True)
        newer = flags.options_from(ctx)
        newer.yes = yes and not replies
        options = reopened.options = reopened.options.updated(newer)
        given = given_values(parameters or (), project.env)
        if server:
            from agentctl.cli.conduct_distant import conduct_on_temporal

            # Refuses a value that has changed, as a local resume does.
            secrets_again(reopened.plan, given, dict.fromkeys(reopened.plan.secrets, ""), None)
            check_for_workers(project, reopened.plan, options)
            raise typer.Exit(
                conduct_on_temporal(ctx, reopened, server, given, changes=newer, replies=replies)
            )
        ask = ask_parameter if output.has_terminal() else None
        secrets = secrets_again(reopened.plan, given, project.env, ask)
        choices = choose_models(
            project,
            reopened.plan,
            model if options.models else options.forced_model,
            options.models,
        )
        check_ready(project, reopened.plan, choices, options)
        catch_up(project)
        project.journal.links.settle(record)
        fetch_chosen(choices)
        code = conduct(
            reopened,
            choices,
            secrets,
            replies=replies,
            as_json=as_json,
            directory=directory_of(ctx),
        )
    raise typer.Exit(code)
