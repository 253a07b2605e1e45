"""Takes a flow from its text to the end of its run, for `run` and `design`."""

from collections.abc import Mapping

import typer

from agentctl.cli import output
from agentctl.cli.dialogues.parameters import ask_parameter
from agentctl.cli.shared import directory_of
from agentctl.cli.temporal_flags import refuse_without_address, server_from
from agentctl.cli.views import plans
from agentctl.cli.views.diagnostics import show_diagnostics
from agentctl.core.errors import ExitCode, InvalidInput
from agentctl.core.limits import EMBEDDED_CONTEXT_CHARACTERS
from agentctl.flow.forms import FlowText
from agentctl.flow.plan import Plan
from agentctl.models.refs import is_claude_code, is_embedded
from agentctl.runs.choices import Choices, check_model_name, choose_models
from agentctl.runs.history import run_to_reuse
from agentctl.runs.options import Options
from agentctl.runs.parameters import Prepared, prepare
from agentctl.runs.project import Project
from agentctl.runs.temp_files import wanted_names
from agentctl.temporal.server import Server


def launch(
    ctx: typer.Context,
    project: Project,
    source: FlowText,
    given: Mapping[str, str],
    options: Options,
    *,
    reuse: str | None = None,
    create_missing: bool = False,
    dry_run: bool = False,
    as_json: bool = False,
) -> ExitCode:
    server = server_from(ctx)
    if server.address:
        return _launch_on_temporal(ctx, project, source, given, options, server)
    refuse_without_address(ctx)
    ask = ask_parameter if output.has_terminal() else None
    prepared = prepare(
        project, source, given, ask, needs_values=not dry_run, allows_unknown=create_missing
    )
    show_diagnostics(prepared.warnings, output.console(stderr=True))
    choices = _ready(project, prepared, options)
    options.reuse = None if reuse is None else run_to_reuse(project, reuse, prepared.plan.file)
    if dry_run:
        _show_dry_run(project, prepared, choices, as_json)
        return ExitCode.DONE

    from agentctl.cli.conduct import conduct
    from agentctl.cli.views.downloads import fetch_chosen
    from agentctl.runs.run import start

    if broken := project.catalog().registry_error():
        raise InvalidInput(broken.message, broken.hint)
    if prepared.unknown:
        from agentctl.cli.dialogues.drafting import supply_missing

        supply_missing(project, prepared, options)
        prepared = prepare(project, source, prepared.given, ask)
        choices = _ready(project, prepared, options)
    fetch_chosen(choices)
    if prepared.plan.uses_auto:
        from agentctl.cli.views.matching import index_for_auto

        index_for_auto(project)
    with start(project, prepared.plan, choices, options) as started:
        return conduct(
            started, choices, prepared.secrets, as_json=as_json, directory=directory_of(ctx)
        )


def _launch_on_temporal(
    ctx: typer.Context,
    project: Project,
    source: FlowText,
    given: Mapping[str, str],
    options: Options,
    server: Server,
) -> ExitCode:
    """The workers choose the models, so this machine needs no key."""
    from agentctl.cli.conduct_distant import conduct_on_temporal
    from agentctl.cli.distant import Distant
    from agentctl.runs.run import start
    from agentctl.temporal.jobs import refuse_keys

    flags, ask = ctx.params, ask_parameter if output.has_terminal() else None
    if flags["reuse"] is not None:
        raise InvalidInput("--reuse works in a local run only.", "Leave it out, or --temporal.")
    prepared = prepare(
        project,
        source,
        given,
        ask,
        needs_values=not flags["dry_run"],
        allows_unknown=flags["create_missing"],
        needs_secrets=False,
    )
    show_diagnostics(prepared.warnings, output.console(stderr=True))
    check_for_workers(project, prepared.plan, options)
    refuse_keys(project, prepared.plan)
    if flags["dry_run"]:
        _show_dry_run(project, prepared, {}, flags["as_json"])
        return ExitCode.DONE
    if broken := project.catalog().registry_error():
        raise InvalidInput(broken.message, broken.hint)
    Distant(project, ctx).check(server)
    if prepared.unknown:
        from agentctl.cli.dialogues.drafting import supply_missing

        supply_missing(project, prepared, options)
        prepared = prepare(project, source, prepared.given, ask, needs_secrets=False)
    if is_embedded(options.forced_model or project.settings.model or ""):
        prepared.plan.context_characters = EMBEDDED_CONTEXT_CHARACTERS
    with start(project, prepared.plan, {}, options) as started:
        return conduct_on_temporal(ctx, started, server, given, changes=options, replies={})


def check_for_workers(project: Project, plan: Plan, options: Options) -> None:
    """What can be known to be wrong before any worker has seen it."""
    wanted_names(options.promote, plan)
    if options.forced_model and not is_claude_code(options.forced_model):
        check_model_name(project, options.forced_model)


def _ready(project: Project, prepared: Prepared, options: Options) -> Choices:
    from agentctl.runs.readiness import check_ready

    choices = choose_models(project, prepared.plan, options.forced_model)
    check_ready(project, prepared.plan, choices, options)
    return choices


def _show_dry_run(project: Project, prepared: Prepared, choices: Choices, as_json: bool) -> None:
    if prepared.unknown:
        from agentctl.cli.dialogues.drafting import foretell_missing

        foretell_missing(project, prepared)
    if as_json:
        steps = plans.steps_json(prepared.plan, choices)
        unknown = {"wouldCreate": prepared.unknown} if prepared.unknown else {}
        output.as_json({"steps": steps, "missing": prepared.missing, **unknown})
    else:
        plans.show_dry_run(prepared.plan, choices, prepared.missing)
