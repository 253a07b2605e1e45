"""Takes a stopped run from the journal to its end, here or on Temporal, for `resume`."""

from collections.abc import Callable, Mapping, Sequence

import typer

from agentctl.cli import output
from agentctl.cli.conduct import conduct
from agentctl.cli.dialogues.parameters import ask_parameter
from agentctl.cli.dialogues.trust import offer_trust
from agentctl.cli.distant import Distant
from agentctl.cli.launch import check_for_workers
from agentctl.cli.run_flags import options_from
from agentctl.cli.shared import directory_of
from agentctl.cli.temporal_flags import refuse_without_address
from agentctl.cli.views.downloads import fetch_chosen
from agentctl.cli.views.previews import preview_json, show_preview
from agentctl.core.errors import ExitCode
from agentctl.core.events import Asked, Reply
from agentctl.runs.choices import Choices, choose_models
from agentctl.runs.history import find_run, latest_unfinished
from agentctl.runs.parameters import given_values, secrets_again
from agentctl.runs.preview import preview
from agentctl.runs.project import Project
from agentctl.runs.readiness import check_ready
from agentctl.runs.run import Run, reopen
from agentctl.runs.secrets import Secrets
from agentctl.runs.usage import catch_up


def resume_run(
    ctx: typer.Context,
    project: Project,
    run_id: str | None,
    replies_to: Callable[[Mapping[str, Asked]], dict[str, Reply]],
    parameters: Sequence[str],
    *,
    local: bool,
    dry_run: bool,
    as_json: bool,
) -> ExitCode:
    distant = Distant(project, ctx).refresh(run_id)
    record = find_run(project, run_id) if run_id else latest_unfinished(project)
    server = None if dry_run else distant.server_for(record, local=local)
    if server is None and not dry_run and (ctx.params["detach"] or not local):
        refuse_without_address(ctx)
    with reopen(project, record) as run:
        replies = replies_to(run.past(Secrets({}, {})).waiting)
        if dry_run:
            _show_dry_run(run, replies, as_json)
            return ExitCode.DONE
        offer_trust(project, asks=True)
        newer = options_from(ctx)
        # Once it has answered what waits, --yes approves nothing later.
        newer.yes = newer.yes and not replies
        run.options = run.options.updated(newer)
        given = given_values(parameters, project.env)
        if server:
            from agentctl.cli.conduct_distant import conduct_on_temporal

            # Refuses a value that has changed, as a local resume does.
            secrets_again(run.plan, given, dict.fromkeys(run.plan.secrets, ""), None)
            check_for_workers(project, run.plan, run.options)
            return conduct_on_temporal(ctx, run, server, given, changes=newer, replies=replies)
        ask = ask_parameter if output.has_terminal() else None
        secrets = secrets_again(run.plan, given, project.env, ask)
        choices = _ready(project, run, newer.forced_model)
        return conduct(
            run, choices, secrets, replies=replies, as_json=as_json, directory=directory_of(ctx)
        )


def _show_dry_run(run: Run, replies: dict[str, Reply], as_json: bool) -> None:
    if as_json:
        output.as_json(preview_json(run, preview(run, replies)))
    else:
        show_preview(run, preview(run, replies))


def _ready(project: Project, run: Run, new_model: str | None) -> Choices:
    """The run keeps the models that it began with, unless it is given another."""
    options = run.options
    forced = new_model if options.models else options.forced_model
    choices = choose_models(project, run.plan, forced, options.models)
    check_ready(project, run.plan, choices, options)
    catch_up(project)
    project.journal.links.settle(run.record)
    fetch_chosen(choices)
    return choices
