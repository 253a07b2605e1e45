import os
import signal
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from agentctl.journal.database import Database
from agentctl.journal.journal import Journal
from agentctl.journal.migrations import MIGRATIONS
from tests.e2e.faults.helpers import (
    JOURNAL,
    copy_format_1_workspace,
    leave_in_wal,
    shorten_waits,
    sql,
)
from tests.support.cli import TIMEOUT_SECONDS, wait_until
from tests.support.faults import kill_at
from tests.support.tool_calls import call_tools, write
from tests.support.workspace import usage_counts

patient = partial(shorten_waits, TIMEOUT_SECONDS)


@pytest.fixture
def used(cli):
    copy_format_1_workspace(cli.root)
    Journal(cli.root / JOURNAL).close()
    return cli


def lock(cli):
    holder = sqlite3.connect(cli.root / JOURNAL, isolation_level=None)
    holder.execute("BEGIN IMMEDIATE")
    return closing(holder)


def test_a_lock_stops_no_reader_and_a_writer_says_that_it_waits(used):
    with lock(used):
        assert used("runs").err == ""
        refused = used("promote", "counter", before=shorten_waits, code=1)
        assert "locked by another program" in refused.err
        waiting = used.start("promote", "counter", before=patient)
        wait_until(lambda: "Waiting for up to" in waiting.stderr)
    assert waiting.wait().code == 0


@pytest.mark.parametrize("is_released", [True, False])
def test_a_lock_in_mid_run(cli, server, gate, is_released):
    server.respond = lambda _: gate.wait(TIMEOUT_SECONDS) and "paid for"
    run = cli.start("run", "-e", 'Plan:"a" -> Plan:"b"', "--json", before=patient)
    wait_until(lambda: server.requests)
    with lock(cli):
        gate.set()
        wait_until(lambda: "Waiting for up to" in run.stderr)
        if not is_released:
            run.signal(signal.SIGINT)
            wait_until(lambda: not run.alive)
    ended = run.wait()
    if is_released:
        assert (ended.code, len(server.requests)) == (0, 2)
    else:
        assert (ended.code, len(server.requests)) == (130, 1)
        assert "Its result was:\npaid for" in ended.err


def test_a_tool_does_not_run_unless_the_journal_knows_of_it(cli, server, gate):
    script = call_tools(write("note.txt"))
    server.respond = lambda request: gate.wait(TIMEOUT_SECONDS) and script(request)
    run = cli.start("run", "-e", 'general-purpose:"a"', "--allow", "Write", before=shorten_waits)
    wait_until(lambda: server.requests)
    with lock(cli):
        gate.set()
        ended = run.wait()
    assert (ended.code, (cli.root / "note.txt").exists()) == (1, False)
    assert "locked by another program" in ended.err
    cli("resume")
    assert (cli.root / "note.txt").exists()


def garbage(root):
    (root / JOURNAL).write_text("no database " * 1000)


def truncated(root):
    os.truncate(root / JOURNAL, 10_000)


def damaged_pages(root):
    tables = "('runs', 'calls', 'calls_by_agent')"
    pages = sql(root, f"SELECT rootpage FROM sqlite_master WHERE name IN {tables}")
    with (root / JOURNAL).open("r+b") as journal:
        for (page,) in pages:
            journal.seek((page - 1) * 4096)
            journal.write(b"\xff" * 4096)


def newer(root):
    leave_in_wal(root, "PRAGMA user_version = 99")


def stored(root):
    paths = (root / JOURNAL, root / f"{JOURNAL}-wal")
    return [path.read_bytes() for path in paths if path.exists()]


@pytest.mark.parametrize("harm", [garbage, truncated, damaged_pages, newer])
def test_an_unusable_journal_is_left_as_it_is_and_agents_are_still_listed(used, server, harm):
    harm(used.root)
    before = stored(used.root)
    cause = "newer agentctl" if harm is newer else "is damaged"
    listed = used("list", "--json")
    assert {agent["name"]: agent["usageCount"] for agent in listed.json}["critic"] > 0
    assert listed.err.count(cause) == 1
    refused = used("run", "-e", 'critic:"a"', "--json", code=1)
    assert (refused.out, cause in refused.err.partition("error: ")[2]) == ("", True)
    assert (stored(used.root), server.requests) == (before, [])


def test_the_hint_for_a_damaged_journal_is_true(used):
    count = usage_counts(used)["critic"]
    garbage(used.root)
    assert "is damaged" in used("check", "review").err
    hint = used("stats", code=1).err
    assert "move journal.db* aside" in hint
    assert "removed agents" in hint
    for path in used.root.glob(f"{JOURNAL}*"):
        path.rename(used.root / path.name)
    used("run", "-e", 'critic:"a"')
    assert usage_counts(used)["critic"] == count + 1
    used("restore", "retired", code=2)


@pytest.mark.parametrize("column", ["plans SET plan", "events SET event"])
def test_a_record_that_cannot_be_decoded_costs_only_its_run(cli, column):
    copy_format_1_workspace(cli.root)
    paused = "(SELECT number FROM runs WHERE status = 'paused')"
    sql(cli.root, f"UPDATE {column} = '{{\"cut' WHERE run = {paused}")
    assert "cannot be read" in cli("resume", "--yes", code=1).err
    if column.startswith("events"):
        [(run,)] = sql(cli.root, "SELECT id FROM runs WHERE status = 'paused'")
        assert "cannot be read" in cli("logs", run, code=1).err
    cli("run", "-e", 'Bash:"true"')


@pytest.mark.parametrize(
    ("damage", "command"),
    [
        ("UPDATE versions SET definition = '{}'", "history poet"),
        ("INSERT INTO pending VALUES (1, 0, x'c1')", "delete poet"),
        (
            "INSERT INTO removed (name, kind, path, reason, time, content) "
            "VALUES ('far', 'remote', 'far', 'deleted', 0, x'7b')",
            "restore far",
        ),
    ],
)
def test_another_record_that_cannot_be_decoded_is_a_plain_error(cli, damage, command):
    cli("create", "poet", "-d", "Writes poems", "--prompt", "Rhyme.")
    sql(cli.root, damage)
    assert "A record in the journal cannot be read" in cli(*command.split(), code=1).err


def contents(root):
    with closing(sqlite3.connect(root / JOURNAL)) as journal:
        return [*journal.iterdump(), journal.execute("PRAGMA user_version").fetchone()]


@pytest.fixture
def migrated(tmp_path):
    copy_format_1_workspace(tmp_path / "twin")
    Journal(tmp_path / "twin" / JOURNAL).close()
    return contents(tmp_path / "twin")


def test_a_killed_migration_changes_nothing(cli, migrated):
    copy_format_1_workspace(cli.root)
    before = contents(cli.root)
    for statement in ("UPDATE calls", "PRAGMA user_version"):
        cli("runs", before=partial(kill_at, 0, statement), code=-signal.SIGKILL)
        assert contents(cli.root) == before
    cli("runs")
    assert contents(cli.root) == migrated


def test_processes_that_migrate_at_once_do_it_once(cli, migrated):
    copy_format_1_workspace(cli.root)
    with lock(cli):
        started = [cli.start("runs", before=patient) for _ in range(4)]
        wait_until(lambda: all("Waiting" in each.stderr for each in started))
    assert [each.wait().code for each in started] == [0] * 4
    assert contents(cli.root) == migrated


def test_the_previous_release_keeps_writing_across_the_migration(cli):
    def calls_of_critic():
        return next(row["calls"] for row in cli.json("stats") if row["id"].endswith(":critic"))

    copy_format_1_workspace(cli.root)
    with closing(Database(cli.root / JOURNAL, MIGRATIONS[:1])) as old:
        before = calls_of_critic()
        columns = (
            "run, key, purpose, agent, kind, version, model, status, input_tokens, output_tokens, "
            "cost, seconds, ended"
        )
        latest = "agent LIKE '%:critic' ORDER BY number DESC LIMIT 1"
        old.execute(f"INSERT INTO calls ({columns}) SELECT {columns} FROM calls WHERE {latest}")
        assert calls_of_critic() == before + 1
