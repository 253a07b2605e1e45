"""The waits, attempts and fallbacks that the manual names."""

import signal
from functools import partial
from pathlib import Path

from filelock import FileLock

from tests.e2e.faults.helpers import JOURNAL, copy_format_1_workspace
from tests.e2e.faults.test_stalled_model import CUT, shorten_silence
from tests.support.cli import wait_until
from tests.support.faults import close_reader, shorten_lock_wait


def test_a_change_says_that_it_waits_for_another_and_gives_up(cli):
    copy_format_1_workspace(cli.root)
    with FileLock(cli.root / ".agentctl/workspace.lock"):
        refused = cli("promote", "counter", before=shorten_lock_wait, code=1)
    assert "Another agentctl is changing this workspace" in refused.err
    assert "End that process" in refused.err
    cli("promote", "counter")


def test_a_server_that_breaks_off_gets_six_attempts(cli, server):
    server.respond = lambda _: CUT
    cli("run", "-e", 'Plan:"a"', before=shorten_silence, code=1)
    assert len(server.requests) == 6


def test_show_and_graph_work_beside_a_damaged_journal(cli):
    copy_format_1_workspace(cli.root)
    cli.write(JOURNAL, "no database " * 1000)
    for words in (("show", "critic"), ("graph", "review")):
        ended = cli(*words)
        assert ("critic" in ended.out, "is damaged" in ended.err) == (True, True)


def test_the_result_for_a_closed_pipe_is_in_the_log(cli):
    cli("run", "-e", 'Bash:"expr 6000 + 42"', before=partial(close_reader, 1), code=None)
    assert cli.json("runs")[0]["status"] == "completed"
    assert "6042" in cli("logs").out


def test_sigterm_ends_the_children(cli, home):
    run, pid = cli.start("run", "-e", 'Bash:"echo $$ > ~/pid; exec sleep 300"'), home / "pid"
    wait_until(lambda: pid.exists() and pid.read_text())
    run.signal(signal.SIGTERM)
    assert run.wait().code == 130
    assert not Path("/proc", pid.read_text().strip()).exists()
