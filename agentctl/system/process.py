"""Starts child processes that never outlive agentctl: Bash scripts, MCP servers and `claude`.

Each child leads a process group of its own, which also holds a watchdog: a shell that reads a
pipe from this process. The pipe closes when agentctl exits, even on SIGKILL, and the watchdog
then kills the whole group, and the `descendants` that have left it.
"""

import asyncio
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import cast

from agentctl.system import descendants
from agentctl.system.cancellation import run_to_completion

STDOUT, STDERR = 1, 2

_SHORT_WAIT_SECONDS = 0.3


class ChildProcess(asyncio.SubprocessProtocol):
    """A running command. Create one with `start_process`."""

    def __init__(
        self, on_output: Callable[[int, bytes], None], mark: str, keep_background: bool
    ) -> None:
        self._mark = mark
        self._has_started = False
        self._killing: asyncio.Task[None] | None = None
        self._on_output = on_output
        self._keep_background = keep_background
        self._open_streams = {STDOUT, STDERR}
        self._streams_closed = asyncio.Event()
        self._exited = asyncio.Event()
        # Once the group is killed or released, its id may be reused and must not be signalled.
        self._owns_group = True

    async def wait(self) -> int:
        """Waits for the exit code, which is negative for a signal."""
        await self._exited.wait()
        if self._keep_background:
            # A line tells the watchdog to exit without killing anything.
            cast("asyncio.WriteTransport", self._transport.get_pipe_transport(0)).write(b"\n")
        else:
            await asyncio.shield(self._kill())
        # A program left in the background may hold the pipes open for ever.
        await _wait_at_most(self._streams_closed, _SHORT_WAIT_SECONDS)
        self._owns_group = False
        return self._transport.get_returncode() or 0

    async def aclose(self, grace_seconds: float) -> None:
        """Stops it, and closes its pipes. A command that could not be started has none."""
        if self._has_started:
            with closing(self._transport):
                await self._stop(grace_seconds)

    async def _stop(self, grace_seconds: float) -> None:
        """Sends all of its processes SIGTERM, then SIGKILL, unless `wait` has returned."""
        if not self._owns_group:
            return
        try:
            self._signal_group(signal.SIGTERM)
            script = descendants.terminate_script(self._mark, self._transport.get_pid())
            await asyncio.to_thread(descendants.run_cleanup, script)
            await _wait_at_most(self._exited, grace_seconds)
        finally:
            await asyncio.shield(self._kill())
            await _wait_at_most(self._exited, grace_seconds)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.SubprocessTransport", transport)
        self._has_started = True

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._on_output(fd, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd in self._open_streams:
            self._open_streams.remove(fd)
            self._on_output(fd, b"")
        if not self._open_streams:
            self._streams_closed.set()

    def process_exited(self) -> None:
        if not self._keep_background:
            self._kill()
        self._exited.set()

    def _kill(self) -> "asyncio.Task[None]":
        """Starts to kill all of its processes, once."""

        async def kill() -> None:
            try:
                script = descendants.kill_script(self._mark)
                await asyncio.to_thread(descendants.run_cleanup, script)
            finally:
                # The group comes last: its watchdog takes over if agentctl is killed meanwhile.
                self._signal_group(signal.SIGKILL)
                self._owns_group = False

        self._killing = self._killing or asyncio.create_task(kill())
        return self._killing

    def _signal_group(self, number: int) -> None:
        if self._owns_group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), number)


@asynccontextmanager
async def start_process(
    command: Sequence[str],
    on_output: Callable[[int, bytes], None],
    *,
    cwd: Path | str,
    env: Mapping[str, str],
    shell: str = "/bin/sh",
    stdin: Path = Path(os.devnull),
    pass_fds: Sequence[int] = (),
    keep_background: bool = False,
    run: descendants.RunProcesses | None = None,
    cleanup_seconds: int = 0,
    temp_dir: Path | None = None,
) -> AsyncIterator[ChildProcess]:
    """Runs a command, and stops it if it is still running when the block ends.

    Args:
        on_output: Receives STDOUT or STDERR and the next bytes; empty bytes end that stream.
        shell: Launches the command. Only bash passes on exported functions.
        stdin: The file that the command reads as standard input.
        keep_background: Leave its background programs running if the command ends by itself.
        run: The run that those background programs then belong to.
        cleanup_seconds: Time between SIGTERM and SIGKILL, even if agentctl is killed. Without
            it, the watchdog sends SIGKILL at once.
        temp_dir: A folder that the watchdog removes if agentctl is killed.
    """
    before_kill = [f"command -p rm -rf -- {shlex.quote(str(temp_dir))}"] if temp_dir else []
    if cleanup_seconds:
        before_kill += ["kill -TERM 0", f"command -p sleep {cleanup_seconds}"]
    mark = descendants.new_mark(run)
    script = _launch_script(f"exec 3<&0 <{shlex.quote(str(stdin))}", mark, before_kill)
    process = ChildProcess(on_output, mark, keep_background)
    starting = asyncio.get_running_loop().subprocess_exec(
        lambda: process,
        *(shell, "-c", script, shell, *command),
        stdin=subprocess.PIPE,
        cwd=cwd,
        env=env,
        pass_fds=pass_fds,
        start_new_session=True,
    )
    try:
        # If cancelled here, asyncio would wait for ever for the watchdog to close its pipe.
        await run_to_completion(starting)
        yield process
    finally:
        await process.aclose(cleanup_seconds or _SHORT_WAIT_SECONDS)


@contextmanager
def with_watchdog(command: Sequence[str]) -> Iterator[list[str]]:
    """Wraps a command that a library will start in a new session, as the `mcp` package does.

    The command and its descendants are killed when the block ends.
    """
    # The library passes no file descriptor on, so the watchdog's pipe needs a name.
    with tempfile.TemporaryDirectory(prefix="agentctl-watchdog-") as folder:
        pipe = Path(folder, "pipe")
        os.mkfifo(pipe)
        name = shlex.quote(str(pipe))
        # Holding it open for writing (4) keeps the opening for reading (3) from blocking.
        open_pipe = f"exec 4<>{name} 3<{name} 4>&-; command -p rm -r {shlex.quote(folder)}"
        # The command's own PATH need not lead to bash.
        bash = shutil.which("bash") or "bash"
        mark = descendants.new_mark()
        with pipe.open("r+b", buffering=0):
            try:
                yield [bash, "--norc", "-c", _launch_script(open_pipe, mark), "bash", *command]
            finally:
                # The library may have killed the group, and the watchdog with it.
                descendants.run_cleanup(descendants.kill_script(mark))


def _launch_script(open_pipe: str, mark: str, before_kill: Sequence[str] = ()) -> str:
    """A shell script that starts the watchdog, then replaces itself with its arguments.

    `open_pipe` must open the watchdog's pipe as file descriptor 3.
    """
    steps = ["trap '' TERM", descendants.unmark_script(), "read -r _ && exit", *before_kill]
    steps += [descendants.kill_script(mark), "kill -KILL 0"]
    # A new shell, since `ps` would show a subshell with the command's own arguments.
    watchdog = shlex.join(["/bin/sh", "-c", "; ".join(steps)])
    start = f'{descendants.mark_script(mark)}; exec "$@" 3<&-'
    return f"{open_pipe}; {watchdog} <&3 >/dev/null 2>&1 & {start}"


async def _wait_at_most(event: asyncio.Event, seconds: float) -> None:
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
