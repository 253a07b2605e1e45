"""Shows a run in the terminal: its progress, its result, promotion and cleanup."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

from agentctl.changes.history import RunChanges
from agentctl.cli import output
from agentctl.cli.dialogues.undo import offer_undo
from agentctl.cli.shared import program
from agentctl.cli.views import changes as changes_view
from agentctl.cli.views import run_outcome
from agentctl.cli.views.cleanup import show_cleaned
from agentctl.cli.views.progress_lines import LineView
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import ExitCode
from agentctl.core.events import Reply
from agentctl.flow.interpreter import RunOutcome
from agentctl.library.agent_files import StoredAgent
from agentctl.library.cleanup import CleanupResult
from agentctl.library.promotion import is_promoted
from agentctl.project.model_selection import ModelAssignments
from agentctl.project.project import Project
from agentctl.project.secrets import Secrets
from agentctl.runs.ask import ASK_FLOW
from agentctl.runs.event_bus import Listener
from agentctl.runs.launch import RunCleanup, finish_run
from agentctl.runs.questions import Prompter
from agentctl.runs.run import Run
from agentctl.runs.runner import FlowRunner
from agentctl.runs.undo import has_rejected_changes

if TYPE_CHECKING:
    from agentctl.cli.views.answer import AnswerView
    from agentctl.cli.views.live import LiveView

RunDriver = Callable[[Listener, Prompter | None], RunOutcome]


def run_local_session(
    run: Run,
    models: ModelAssignments,
    secrets: Mapping[str, str],
    replies: Mapping[str, Reply],
    *,
    as_json: bool,
) -> int:
    def drive(listener: Listener, prompter: Prompter | None) -> RunOutcome:
        return FlowRunner(run, models, secrets, [listener], prompter, replies).run_to_end()

    return run_session(run, drive, secrets, as_json=as_json, asks=not replies)


def run_session(
    run: Run, drive: RunDriver, secrets: Mapping[str, str], *, as_json: bool, asks: bool = False
) -> int:
    began, answer = time.monotonic(), None
    if run.plan.file == ASK_FLOW:
        from agentctl.cli.views.answer import AnswerView

        answer = AnswerView(run, as_json=as_json)
    outcome = _show_progress(run, drive, secrets, answer)
    if answer and not as_json:
        answer.show_result(outcome)
    seconds = time.monotonic() - began
    if run.record.status == "completed" and run.record.ended:  # In Temporal, with nobody there.
        seconds = run.record.ended - run.record.started
    run_outcome.show_summary(run, outcome, seconds)
    if (changes := RunChanges(run.project, run.record)).changed_files():
        changes_view.show_summary(changes, Secrets(secrets, run.project.env).hide)
        output.info(f"See them: {program()} diff --run {run.record.id}", "dim")
    code, cleanup = outcome.exit_code, RunCleanup()
    if outcome.status == "completed":
        if not (as_json or answer):
            if outcome.output and output.console().is_terminal:
                output.info()
            run_outcome.show_result(outcome)
        code = _finish(run, cleanup) or code
    else:
        run_outcome.show_resume_hint(run, outcome)
    if outcome.status in ("failed", "completed") and has_rejected_changes(run.project, run.record):
        offer_undo(run, asks=asks and output.has_terminal())
    if as_json:
        from agentctl.runs.result import build_run_result

        output.print_json(build_run_result(run, outcome, cleanup, secrets))
    return code


def _show_progress(
    run: Run, drive: RunDriver, secrets: Mapping[str, str], answer: "AnswerView | None"
) -> RunOutcome:
    view: AnswerView | LiveView | None = answer
    prompter = None
    if view is None and output.console(stderr=True).is_interactive:
        from agentctl.cli.views import live

        view = live.LiveView(run.plan)
    if output.has_terminal():
        from agentctl.cli.dialogues.prompter import TerminalPrompter

        suspend = view.drawing.suspend if view else nullcontext
        prompter = TerminalPrompter(run.plan, Secrets(secrets, run.project.env), suspend)
        prompter.load_changes = partial(RunChanges, run.project, run.record)
    with view.display() if view else nullcontext():
        return drive(view or LineView(), prompter)


def _finish(run: Run, cleanup: RunCleanup) -> ExitCode:
    """Promote, then clean up what is left. Someone who leaves the dialogue loses nothing."""
    asks, code = run.options.promote is None and output.has_terminal(), ExitCode.DONE
    try:
        finish_run(run, cleanup, partial(_offer_promotion, run.project) if asks else None)
    except (KeyboardInterrupt, EOFError) as stop:
        output.info("\nNothing was cleaned up. Decide later with `agentctl promote` or `cleanup`.")
        code = ExitCode.INTERRUPTED if isinstance(stop, KeyboardInterrupt) else code
    for agent in () if asks else cleanup.promoted:
        from agentctl.cli.dialogues.promote import format_promoted

        output.info(format_promoted(run.project, agent))
    for error in cleanup.errors:
        output.error(error)
    for warning in cleanup.warnings:
        output.warn(warning)
    if cleanup.cleaned != CleanupResult() and output.has_terminal():
        output.info()
    show_cleaned(cleanup.cleaned, output.info)
    return ExitCode.FAILED if cleanup.errors else code


def _offer_promotion(
    project: Project, agents: list[StoredAgent]
) -> Iterator[tuple[StoredAgent, AgentSpec]]:
    catalog = project.catalog()
    if offered := [agent for agent in agents if not is_promoted(catalog, agent)]:
        from agentctl.cli.advice import quick_advice
        from agentctl.cli.dialogues.promote import offer_promotion

        heading, advice = "Temp agents used in this workflow:", quick_advice(project, offered)
        yield from offer_promotion(project, offered, heading, advice=advice)
