"""Starts a run from the command line, here or on Temporal, for `run`, `ask` and `design`."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from agentctl.cli import output
from agentctl.cli.dialogues.parameters import ask_parameter
from agentctl.cli.flags import TemporalFlags
from agentctl.cli.views import plans
from agentctl.cli.views.diagnostics import show_diagnostics
from agentctl.core.errors import ExitCode, InvalidInput
from agentctl.flow.diagnostics import Diagnostic
from agentctl.flow.plan import Plan
from agentctl.flow.templates import FlowParameter
from agentctl.project.model_selection import ModelAssignments
from agentctl.project.parameters import PreparedFlow
from agentctl.project.project import Project
from agentctl.runs.launch import RunRequest, prepare_run
from agentctl.runs.options import RunOptions
from agentctl.runs.run import Run, start_run
from agentctl.temporal.server_config import TemporalServer


def run_from_cli(
    project: Project,
    request: RunRequest,
    temporal: TemporalFlags,
    *,
    detach: bool = False,
    as_json: bool = False,
    on_start: Callable[[Run], None] = lambda run: None,
) -> int:
    server, options = temporal.server(), request.options
    if not server.address:
        temporal.reject(detach=detach)
    request = replace(request, on_workers=bool(server.address))
    flow, models = prepare_run(project, request, TerminalHooks(server))
    if request.dry_run:
        if server.address:
            _check_for_temporal(project, flow.plan)
        _show_dry_run(project, flow, models, options, as_json)
        return ExitCode.DONE
    with start_run(project, flow.plan, models, options) as run:
        on_start(run)
        if server.address:
            from agentctl.cli.temporal_session import run_temporal_session

            return run_temporal_session(
                run, server, request.parameters, options, {}, detach=detach, as_json=as_json
            )
        from agentctl.cli.run_session import run_local_session

        return run_local_session(run, models, flow.secrets, {}, as_json=as_json)


@dataclass
class TerminalHooks:
    """The `LaunchHooks` of the command line."""

    server: TemporalServer

    def __post_init__(self) -> None:
        self.ask_parameter: Callable[[FlowParameter], str] | None = (
            ask_parameter if output.has_terminal() else None
        )

    def show_warnings(self, warnings: list[Diagnostic]) -> None:
        show_diagnostics(warnings, output.console(stderr=True))

    def before_changes(self, project: Project, plan: Plan) -> None:
        if broken := project.catalog().registry_error():
            raise InvalidInput(broken.message, broken.hint)
        if self.server.address:
            from agentctl.cli.temporal_sync import TemporalSync

            _check_for_temporal(project, plan)
            TemporalSync(project, self.server).check_connection()

    def create_missing(self, project: Project, flow: PreparedFlow, options: RunOptions) -> None:
        from agentctl.cli.dialogues.draft import draft_missing_agents

        draft_missing_agents(project, flow, options)

    def download(self, project: Project, plan: Plan, models: ModelAssignments) -> None:
        from agentctl.cli.views.downloads import download_run_models

        download_run_models(models)
        if plan.uses_auto:
            from agentctl.cli.views.find import index_for_auto

            index_for_auto(project)


def _check_for_temporal(project: Project, plan: Plan) -> None:
    from agentctl.temporal.client.jobs import require_no_api_keys

    require_no_api_keys(project, plan)


def _show_dry_run(
    project: Project,
    flow: PreparedFlow,
    models: ModelAssignments,
    options: RunOptions,
    as_json: bool,
) -> None:
    from agentctl.calls.agent_report import other_warnings, report_plan, settings_environment

    reports = report_plan(settings_environment(project, options.allow), flow.plan, models)
    if context := flow.plan.project_context:
        for warning in other_warnings(project, context, flow.plan.agents):
            output.warn(warning)
    if flow.unknown_agents:
        from agentctl.cli.dialogues.draft import preview_missing_agents

        preview_missing_agents(project, flow)
    if as_json:
        steps = plans.steps_json(flow.plan, models, reports)
        unknown = {"wouldCreate": flow.unknown_agents} if flow.unknown_agents else {}
        output.print_json({"steps": steps, "missing": flow.missing, **unknown})
    else:
        plans.show_dry_run(flow.plan, models, reports, flow.missing)
