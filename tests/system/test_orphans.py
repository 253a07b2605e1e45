"""Whoever takes over a killed run waits for the git that it left at work."""

import os
import shutil
import signal

import pytest

from agentctl.project import project
from tests.support.cli import wait_until
from tests.support.faults import shorten_lock_wait
from tests.support.repositories import init_repository

FLOW = 'Bash:"echo a > a.txt" -> worktree[Bash:"echo b > b.txt"]'
WAITING = "started before it was killed is still running. Waiting"


@pytest.fixture
def finish_git(cli, home):
    """Kills a run while git fills its worktree. That git goes on until this is called."""
    cli.write("old.txt", "old\n")
    init_repository(cli.root)
    finished, git = home / "finished", home / "bin/git"
    git.parent.mkdir()
    git.write_text(
        '#!/bin/sh\ncase "$*" in *"read-tree --reset -u"*)\n'
        f'  kill -KILL $PPID; until [ -e "{finished}" ]; do sleep 0.02; done;;\nesac\n'
        f'exec {shutil.which("git")} "$@"\n'
    )
    git.chmod(0o755)
    path = f"{git.parent}{os.pathsep}{os.environ['PATH']}"
    try:
        cli("run", "-e", FLOW, "--yes", env={"PATH": path}, code=-signal.SIGKILL)
        yield finished.touch
    finally:
        finished.touch()


def warn_at_once():
    project._LOCK_WARNING_SECONDS = 0


@pytest.mark.parametrize(
    ("command", "files"),
    [(["resume"], ["a.txt", "b.txt", "old.txt"]), (["undo", "--yes"], ["old.txt"])],
)
def test_a_command_waits_for_git_and_says_so(cli, finish_git, command, files):
    process = cli.start(*command, before=warn_at_once)
    wait_until(lambda: WAITING in process.stderr or not process.alive)
    assert process.alive, process.stderr
    finish_git()
    assert process.wait().code == 0
    assert sorted(path.name for path in cli.root.glob("*.txt")) == files


def test_the_wait_has_a_limit_and_the_run_can_still_be_resumed(cli, finish_git):
    error = cli("resume", before=shorten_lock_wait, code=1).err
    [lock] = cli.root.glob(".agentctl/locks/*.children")
    assert f"has held {lock}" in error
    finish_git()
    cli("resume")
    assert not lock.exists()


def test_ctrl_c_ends_the_wait(cli, finish_git):
    process = cli.start("resume", before=warn_at_once)
    wait_until(lambda: WAITING in process.stderr or not process.alive)
    process.signal(signal.SIGINT)
    assert process.wait().code == 130
    assert cli.json("runs")[0]["status"] == "interrupted"
