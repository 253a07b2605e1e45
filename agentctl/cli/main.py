"""The `agentctl` command: its own options, and the one place where errors are shown."""

import atexit
import gc
import os
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

from agentctl import __version__
from agentctl.cli import output
from agentctl.cli.command_table import LazyGroup
from agentctl.cli.shared import bash_colon_completion, start_directory
from agentctl.core.errors import AgentctlError, ExitCode, InvalidInput

GRACE_SECONDS = 10
# New objects between two garbage collections. Python's default is 700.
OBJECTS_PER_COLLECTION = 100_000
# More than a run makes while it imports a provider's libraries, none of which is garbage.
OBJECTS_BEFORE_FIRST_COLLECTION = 750_000


def install_signal_handlers() -> None:
    """Make SIGTERM and SIGHUP end a command as Ctrl-C does: with its cleanup, and code 130."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        # An ignored signal stays ignored: that is how nohup works.
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _handle_termination)


def _handle_termination(number: int, frame: FrameType | None) -> None:
    # A terminal that closes hangs up twice, but a second SIGTERM is meant to kill.
    signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else lambda *_: None)
    # A thread that reads input may keep the process alive, and nobody will press Ctrl-C again.
    signal.signal(signal.SIGALRM, lambda *_: os._exit(ExitCode.INTERRUPTED))
    signal.alarm(GRACE_SECONDS)
    # An event loop has a handler of its own, which cancels its tasks in good order.
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)


app = typer.Typer(
    name="agentctl",
    cls=LazyGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        output.print_result(f"agentctl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    directory: Annotated[
        Path | None, typer.Option("-C", metavar="DIR", help="Start in this folder.")
    ] = None,
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Create AI agents as markdown, run them in flows, and keep those that earn it."""
    if directory:
        try:
            os.chdir(directory)
            start_directory.set(str(directory))
        except OSError as error:
            raise InvalidInput(f"-C {directory}: {error.strerror}.", "Give a folder.") from None


def _collect_garbage_rarely() -> None:
    """Spare the collections during start-up and at the exit, which find next to nothing."""
    gc.set_threshold(OBJECTS_BEFORE_FIRST_COLLECTION)
    gc.callbacks.append(_after_first_collection)
    atexit.register(gc.freeze)


def _after_first_collection(phase: str, info: object) -> None:
    if phase == "stop":
        gc.set_threshold(OBJECTS_PER_COLLECTION)
        gc.callbacks.remove(_after_first_collection)


def main() -> None:
    _collect_garbage_rarely()
    # httpx imports its own command line, with Click and Pygments, and tolerates a failure to.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    output.prepare_streams()
    install_signal_handlers()
    try:
        with bash_colon_completion():
            app(prog_name="agentctl")
    except AgentctlError as error:
        output.error(error)
        sys.exit(error.exit_code)
    except UnicodeEncodeError as error:
        # Python hands over such bytes of an argument or a file's name as lone surrogates.
        near = error.object[max(error.start - 60, 0) : error.end + 60]
        failure = InvalidInput(f"{near!r} is not valid UTF-8.", "Retype it, or rename the file.")
        output.error(failure)
        sys.exit(failure.exit_code)
    except OSError as error:
        output.error(error)
        sys.exit(AgentctlError.exit_code)
