"""No descendant of a command outlives a timeout, a stop or a kill, however it detaches."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from agentctl.system import descendants
from agentctl.system.process import with_watchdog
from agentctl.tools.script import run_script
from tests.support.cli import wait_until
from tests.tools.helpers import FakeRun

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has marks")

WAYS = [
    "sh job.sh",
    "timeout 60 sh job.sh",
    "nohup sh job.sh",
    "setsid sh job.sh",
    "(env -i setsid -f /bin/sh job.sh &)",
    "bash -mc 'sh job.sh &'",
]


class Jobs:
    """Processes that ignore SIGTERM, and detach in each of the ways."""

    def __init__(self, folder):
        self._file = folder / "pids"
        self._file.touch()
        (folder / "job.sh").write_text("trap '' TERM; echo $$ >> pids; exec sleep 61")
        (folder / "detach.sh").write_text(
            f"all=$(($(wc -l < pids) + {len(WAYS)}))\n"
            + "".join(f"{way} >/dev/null 2>&1 &\n" for way in WAYS)
            + "until [ $(wc -l < pids) -ge $all ]; do sleep 0.02; done\n"
        )

    def started(self):
        return [int(pid) for pid in self._file.read_text().split()]

    def alive(self):
        found = []
        for pid in self.started():
            with suppress(OSError):
                command = Path(f"/proc/{pid}/cmdline").read_bytes()
                found += [pid] if command in (b"sleep\x0061\0", b"sh\0job.sh\0") else []
        return found

    def wait_for(self, rounds):
        wait_until(lambda: len(self.alive()) == rounds * len(WAYS), f"{rounds} rounds of jobs")


@pytest.fixture
def jobs(cli):
    yield (jobs := Jobs(cli.root))
    for pid in jobs.alive():
        os.kill(pid, signal.SIGKILL)


def test_a_command_ends_its_own_descendants_and_no_others(cli, jobs):
    def run(keep):
        script = run_script("sh detach.sh", cli.root, os.environ, print, keep_background=keep)
        assert asyncio.run(script).status == "passed"

    run(keep=True)
    kept = jobs.started()
    run(keep=False)
    jobs.wait_for(1)
    assert jobs.alive() == kept


@pytest.mark.parametrize("script", ["sh detach.sh", "sh detach.sh; sleep 60"])
def test_the_bash_tool_leaves_nothing_without_a_sandbox(cli, jobs, script):
    run = FakeRun(cli.root, ["Bash"], env={"AGENTCTL_SANDBOX": "off"})
    run.call("Bash", command=script, timeout=1500)
    assert jobs.started()
    jobs.wait_for(0)


def test_a_server_s_descendants_end_even_if_its_group_was_killed(cli, jobs):
    with with_watchdog(["sh", "-c", "sh detach.sh; kill -KILL 0"]) as command:
        subprocess.run(command, cwd=cli.root, start_new_session=True, check=False)
        assert jobs.alive()
    jobs.wait_for(0)


@pytest.mark.slow
def test_a_timeout_ends_each_attempt_but_not_an_earlier_step_s_server(cli, jobs):
    flow = 'Bash:"sh detach.sh" -> Bash(timeout=2s, retries=1):"sh detach.sh; sleep 60"'
    cli("run", "-e", flow, "--yes", code=1)
    jobs.wait_for(1)
    assert len(jobs.started()) > len(WAYS)
    assert jobs.alive() == jobs.started()[: len(WAYS)]


@pytest.mark.parametrize("how", ["stop", signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_run_that_is_stopped(cli, jobs, how):
    flow = 'Bash:"sh detach.sh" -> Bash:"sh detach.sh; sleep 60"'
    run = cli.start("run", "-e", flow, "--yes")
    jobs.wait_for(2)
    if how == "stop":
        cli("stop", "last")
    else:
        run.signal(how)
    run.wait()
    jobs.wait_for(0)


def test_what_a_step_detached_outlives_a_completed_run(cli, jobs):
    cli("run", "-e", 'Bash:"sh detach.sh" -> Bash:"kill -0 $(cat pids)"', "--yes")
    jobs.wait_for(1)


def test_a_server_outlives_a_pause_and_ends_with_the_resumed_run(cli, jobs):
    flow = 'Bash:"sh detach.sh" -> @ok -> Bash:"touch resumed; sleep 60"'
    cli("run", "-e", flow, "--allow", "Bash", code=3)
    run = cli.start("resume", "last", "--yes")
    wait_until((cli.root / "resumed").exists)
    jobs.wait_for(1)
    run.signal()
    jobs.wait_for(0)


def test_a_run_within_a_step_ends_with_it(cli, jobs):
    cli.write("inner.flow", 'Bash:"sh detach.sh" -> Bash:"sh detach.sh; sleep 60"')
    flow = f'Bash:"{sys.executable} -m agentctl run inner.flow --yes"'
    run = cli.start("run", "-e", flow, "--yes")
    jobs.wait_for(2)
    run.signal()
    jobs.wait_for(0)


def slow_down_the_watchdog():
    descendants._GRACE_SECONDS = 1.5


def test_a_resume_right_after_a_kill_waits_for_the_watchdog(cli, jobs):
    """The watchdog would otherwise kill the resumed run's steps, which have the run's mark too."""
    cli.write(
        "step.sh",
        "[ -e began ] || { touch began; sleep 60; }\n"
        "for pid in $(cat pids); do\n"
        "  while grep -qs '^61$' -z /proc/$pid/cmdline; do sleep 0.02; done\n"
        "done; echo survived",
    )
    flow = 'Bash:"sh detach.sh" -> Bash:"sh step.sh"'
    run = cli.start("run", "-e", flow, "--yes", before=slow_down_the_watchdog)
    wait_until((cli.root / "began").exists)
    run.signal()
    run.wait()
    assert cli("resume").out == "survived\n"
