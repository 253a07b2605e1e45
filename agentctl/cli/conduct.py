"""Takes a run through the terminal: the view, the result, promotion and cleanup."""

import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial

from agentctl.cli import output
from agentctl.cli.dialogues.promotion import offer, promote_each
from agentctl.cli.dialogues.steering import TerminalPerson
from agentctl.cli.views import endings
from agentctl.cli.views.cleanup import show_cleaned
from agentctl.cli.views.lines import Lines
from agentctl.core.errors import AgentctlError, ExitCode
from agentctl.core.events import Reply
from agentctl.flow.interpreter import Ending
from agentctl.runs.agent_files import Stored
from agentctl.runs.choices import Choices
from agentctl.runs.cleanup import Cleaned
from agentctl.runs.execution import Execution
from agentctl.runs.person import Person
from agentctl.runs.promotion import is_promoted
from agentctl.runs.report import run_result
from agentctl.runs.run import Run
from agentctl.runs.secrets import Secrets
from agentctl.runs.settling import named_by_flag, settle
from agentctl.runs.stream import Listener
from agentctl.runs.temp_files import wanted_names

Engine = Callable[[Listener, Person | None], Ending]

_EXIT_CODES = {
    "completed": ExitCode.DONE,
    "failed": ExitCode.FAILED,
    "paused": ExitCode.PAUSED,
    "interrupted": ExitCode.INTERRUPTED,
}


@dataclass
class _Aftermath:
    code: ExitCode
    promoted: list[str] = field(default_factory=list)
    cleaned: Cleaned = field(default_factory=Cleaned)


def conduct(
    run: Run,
    choices: Choices,
    secrets: Mapping[str, str],
    *,
    replies: Mapping[str, Reply] | None = None,
    as_json: bool,
    directory: str | None,
) -> ExitCode:
    def engine(listener: Listener, person: Person | None) -> Ending:
        return Execution(run, choices, secrets, [listener], person, replies or {}).to_its_end()

    return conduct_with(run, engine, secrets, as_json=as_json, directory=directory)


def conduct_with(
    run: Run, engine: Engine, secrets: Mapping[str, str], *, as_json: bool, directory: str | None
) -> ExitCode:
    began = time.monotonic()
    ending = _execute(run, engine, secrets)
    seconds = time.monotonic() - began
    if run.record.status == "completed" and run.record.ended:  # In Temporal, with nobody there.
        seconds = run.record.ended - run.record.started
    endings.show_summary(run, ending, seconds)
    after = _Aftermath(_EXIT_CODES[ending.status])
    if ending.status == "completed":
        if not as_json:
            _set_apart(ending)
        _settle(run, after)
    else:
        endings.show_way_on(run, ending, directory)
    if as_json:
        output.as_json(run_result(run, ending, after.promoted, after.cleaned))
    return after.code


def _set_apart(ending: Ending) -> None:
    if ending.output and output.console().is_terminal:
        output.say()
    endings.show_result(ending)


def _execute(run: Run, engine: Engine, secrets: Mapping[str, str]) -> Ending:
    view = None
    if output.console(stderr=True).is_interactive:
        from agentctl.cli.views.live import LiveView

        view = LiveView(run.plan)
    person = None
    if output.has_terminal():
        hider = Secrets(secrets, run.project.env)
        person = TerminalPerson(run.plan, hider, view.set_aside if view else nullcontext)
    with view.shown() if view else nullcontext():
        return engine(view or Lines(), person)


def _settle(run: Run, after: _Aftermath) -> None:
    """Promote, then clean up what is left. Someone who leaves the dialogue loses nothing."""
    try:
        asks = run.options.promote is None and output.has_terminal()
        after.cleaned = settle(run, partial(_offer if asks else _promote_named, run, after))
    except (AgentctlError, OSError) as error:
        output.error(error)
        after.code = ExitCode.FAILED
    except (KeyboardInterrupt, EOFError) as stop:
        output.say("\nNothing was cleaned up. Decide later with `agentctl promote` or `cleanup`.")
        after.code = ExitCode.INTERRUPTED if isinstance(stop, KeyboardInterrupt) else after.code
    if after.cleaned != Cleaned() and output.has_terminal():
        output.say()
    show_cleaned(after.cleaned, output.say)


def _offer(run: Run, after: _Aftermath, agents: list[Stored]) -> list[Stored]:
    project, chosen = run.project, []
    catalog = project.catalog()
    if offered := [agent for agent in agents if not is_promoted(catalog, agent)]:
        from agentctl.cli.advising import quick_advice

        heading, advice = "Temp agents used in this workflow:", quick_advice(project, offered)
        for agent, promoted in offer(project, offered, heading, advice=advice):
            after.promoted.append(promoted.name)
            chosen.append(agent)
    return chosen


def _promote_named(run: Run, after: _Aftermath, agents: list[Stored]) -> list[Stored]:
    chosen = named_by_flag(run, agents)
    for made in promote_each(run.project, chosen, output.say, asks=False):
        if isinstance(made, AgentctlError):
            after.code = ExitCode.FAILED
        else:
            after.promoted.append(made.name)
    if run.options.promote != "all":
        wanted = wanted_names(run.options.promote, run.plan)
        for name in sorted(wanted - {agent.name for agent in chosen}):
            output.warn(f"This run never called {name}. To keep it: agentctl promote {name}")
    return chosen
