"""`ps`, `stop`, `logs --follow` and `policy`, on runs in other processes."""

import signal
import threading

import pytest

from tests.runs.test_resume import is_alive
from tests.support.cli import wait_until
from tests.support.model_server import Reply


@pytest.fixture
def gate(server):
    """Prompts that start with `slow` are answered once it is set."""
    opened = threading.Event()

    def respond(seen):
        if seen.prompt.startswith("slow"):
            opened.wait()
        return (
            Reply(status=400)
            if seen.prompt == "bad"
            else Reply(f"did {seen.prompt}", output_tokens=100)
        )

    server.respond = respond
    yield opened
    opened.set()


def states(cli):
    return [(run["status"], {a["id"]: a["state"] for a in run["agents"]}) for run in cli.json("ps")]


def test_ps_shows_runs_with_their_agents_and_a_dead_one_as_interrupted(cli, server, gate):
    assert cli.json("ps") == []
    assert list(cli.root.iterdir()) == []
    flow = 'Plan:"quick" || Explore:"slow" || [code-reviewer:"bad" (if failed)~> @look]'
    process = cli.start("run", "-e", f'[{flow}] -> Bash:"true"')
    expected = {"Plan": "idle", "Explore": "busy", "code-reviewer": "error"}
    wait_until(lambda: states(cli) == [("running", expected)])
    wait_until(lambda: "@look" in cli("ps").out)
    process.signal(signal.SIGKILL)
    process.wait()
    assert states(cli) == [("interrupted", expected | {"Explore": "idle"})]


def test_ps_watch_follows_a_run_from_before_it_starts(cli, gate):
    watch = cli.terminal("ps", "--watch")
    watch.expect("No run is under way")
    process = cli.start("run", "-e", 'Explore:"slow"')
    watch.expect("busy")
    gate.set()
    process.wait()
    watch.expect("No run is under way")
    watch.press("ctrl-c")
    assert watch.wait().code == 130


def test_stop_ends_the_children_first_and_the_run_resumes(cli, server):
    script = "test -e pid || { trap '' TERM; sleep 300 & echo $! > pid; wait; }; echo end"
    process = cli.start("run", "-e", f'Plan:"a" -> Bash:"{script}"')
    wait_until(lambda: (cli.root / "pid").exists() and (cli.root / "pid").read_text())
    run = cli.json("ps")[0]["run"]
    assert cli.json("stop", run[:4]) == [{"run": run, "status": "interrupted"}]
    assert not is_alive((cli.root / "pid").read_text().strip())
    assert process.wait().code == 130
    assert "not running" in cli("stop", run, code=1).err
    assert (cli("resume").out, len(server.requests)) == ("end\n", 1)


def test_stop_all(cli, server, gate):
    processes = [cli.start("run", "-e", 'Plan:"slow"') for _ in range(2)]
    wait_until(lambda: len(server.requests) == 2)
    cli("stop", code=2)
    assert len(cli.json("stop", "--all")) == 2
    assert [process.wait().code for process in processes] == [130, 130]
    assert cli.json("stop", "--all") == []


def test_logs_follow_shows_events_as_they_come_and_ends_with_the_run(cli, server, gate):
    process = cli.start("run", "-e", 'Plan:"slow one":a -> Plan:"then {a}"')
    wait_until(lambda: server.requests)
    follower = cli.terminal("logs", "--follow")
    follower.expect("slow one")
    assert process.alive
    gate.set()
    followed = follower.wait()
    assert (followed.code, "did then did slow one" in followed.out) == (0, True)
    assert "Completed" in followed.out


def test_policy_lifts_the_rate_of_a_live_run(cli, server, gate):
    process = cli.start("run", "-e", 'Plan:"a":a -> Plan:"{a}"', "--rate", 0.1)
    wait_until(lambda: states(cli) == [("running", {"Plan": "waiting"})])
    assert cli.json("policy", "last")["rate"] == 0.1
    assert cli.json("policy", "last", "--rate", 6000)["rate"] == 6000
    assert "New limits: 6000 requests a minute" in process.wait().err
    assert "has completed" in cli("policy", "last", "--rate", 1, code=2).err


def test_policy_sets_a_budget_on_a_live_run_and_raises_it_on_the_paused_one(cli, server, gate):
    cli.write("agentctl.toml", 'prices."openai:scripted" = {input = 10.0, output = 100.0}\n')
    process = cli.start("run", "-e", 'Plan:"slow":a -> Plan:"{a}"')
    wait_until(lambda: server.requests)
    cli("policy", "last", "--budget", 0.01)
    gate.set()
    assert (process.wait().code, len(server.requests)) == (3, 1)
    assert states(cli) == [("paused", {"Plan": "waiting"})]
    cli("policy", "last", "--budget", 5)
    cli("resume")


def test_policy_sets_the_timeout_of_later_steps_and_refuses_a_budget_with_no_price(
    cli, server, gate
):
    process = cli.start("run", "-e", 'Plan:"slow" -> Bash:"sleep 300"')
    wait_until(lambda: server.requests)
    assert "price" in cli("policy", "last", "--budget", 1, code=2).err
    cli("policy", "last", "--timeout", "0.2")
    gate.set()
    assert "timeout of 0.2s" in process.wait().err
