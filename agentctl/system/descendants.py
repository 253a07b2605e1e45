"""Finds and ends a command's descendants, in whatever process group or session they are.

On Linux a command gets a mark: a large number as its soft limit on file locks. The kernel does not
enforce that limit, shows it in /proc, and passes it on through `fork`, `exec`, `setsid` and
`env -i`. Other systems have no such mark, and the scripts here do nothing on them.

The work is done in shell scripts, since a watchdog must do it after agentctl has been killed.
"""

import hashlib
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentctl.system.orphans import inherited_fds

_HAS_MARKS = sys.platform == "linux"
# A mark is the digits of a run, then those of a command. Together they fit in 63 bits.
_RUN_DIGITS, _COMMAND_DIGITS = 11, 7
_GRACE_SECONDS = 0.3
_MAX_KILL_ROUNDS = 20


class RunProcesses:
    """What a run's `Bash` steps leave in the background, before a resume or after it."""

    def __init__(self, identity: str) -> None:
        """`identity` is the same each time the run is resumed, and no other run has it."""
        digest = hashlib.sha256(identity.encode(errors="surrogateescape")).digest()
        self.prefix = _run_prefix(int.from_bytes(digest))
        self._keep = False

    def keep(self) -> None:
        """Leaves the processes running when `watched` ends."""
        self._keep = True

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Ends the processes when the block ends or agentctl is killed, unless they are kept."""
        if not _HAS_MARKS:
            yield
            return
        pattern = f"{self.prefix}[0-9]*"
        steps = [
            *(unmark_script(), "read -r _ && exit", _find(pattern), '[ "$pids" ] || exit'),
            *("kill -TERM $pids", f"command -p sleep {_GRACE_SECONDS}", kill_script(pattern)),
        ]
        watchdog = _start("; ".join(steps))
        try:
            yield
        finally:
            watchdog.communicate(b"\n" if self._keep else b"")


def new_mark(run: RunProcesses | None = None) -> str:
    prefix = run.prefix if run else _run_prefix(secrets.randbits(64))
    return f"{prefix}{secrets.randbelow(10**_COMMAND_DIGITS):0{_COMMAND_DIGITS}}"


def mark_script(mark: str) -> str:
    """Marks the shell that runs it, and all that this shell starts afterwards."""
    # The option is -x in bash and -w in dash.
    return f"{{ ulimit -S -x {mark} || ulimit -S -w {mark}; }} 2>/dev/null" if _HAS_MARKS else ":"


def unmark_script() -> str:
    """Lets a watchdog finish its work when its agentctl is itself a step that is being ended."""
    return mark_script("unlimited")


def terminate_script(mark: str, signalled_group: int) -> str:
    """Sends SIGTERM to the marked processes outside a group, so that none gets it twice."""
    read_group = "read -r stat </proc/$pid/stat && set -- ${stat##*) }"
    terminate = f'[ "$3" != {signalled_group} ] && kill -TERM $pid'
    return f"{_find(mark)}; for pid in $pids; do {read_group} && {terminate}; done"


def kill_script(mark: str) -> str:
    """Kills the marked processes, and those that they start in the meantime."""
    # Stopped first, so that no script goes on to its next command when its child dies.
    return (
        f"killed=; round=0; while [ $((round += 1)) -le {_MAX_KILL_ROUNDS} ]; do {_find(mark)}; "
        '[ "$pids" ] && [ "$pids" != "$killed" ] || break; '
        "kill -STOP $pids; kill -KILL $pids; killed=$pids; done"
    )


def run_cleanup(script: str) -> None:
    """Runs a `terminate_script` or a `kill_script` to its end."""
    if _HAS_MARKS:
        # If no process can be started, the caller must still get to signal the group.
        with suppress(OSError):
            _start(script).communicate()


def _run_prefix(number: int) -> str:
    lowest = 10 ** (_RUN_DIGITS - 1)
    return str(lowest + number % (9 * lowest))


def _find(mark: str) -> str:
    """Sets `pids` to the processes whose mark matches a regular expression."""
    if not _HAS_MARKS:
        return "pids="
    files = f"$(command -p grep -ls '^Max file locks  *{mark} ' /proc/[0-9]*/limits)"
    return f'pids=; for file in {files}; do file=${{file%/*}}; pids="$pids ${{file##*/}}"; done'


def _start(script: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        ["/bin/sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        pass_fds=inherited_fds.get(),
        start_new_session=True,
    )
