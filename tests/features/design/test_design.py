import json
import threading

from tests.features.design.helpers import script
from tests.support.cli import wait_until
from tests.support.model_server import Reply

FLOW = (
    '$locks := {description: "Finds locks", prompt: "You find locks.", tools: [Read, Edit]}\n'
    'Bash:"echo 001.sql":file -> $locks:"Look at {file}"\n'
)
GOOD = f"Here you are.\n```flow\n{FLOW}```"
BROKEN = '```flow\nnobody:"Look"\n```'
GOAL = "Review the SQL migration for locks"


def test_a_flow_is_fixed_written_and_counted_but_not_run(cli, server):
    cli.write("agents/sql-reviewer.md", "---\ndescription: Reviews SQL migration locks\n---\nGo.")
    cli.write("agents/poet.md", "---\ndescription: Composes sonnets\n---\nGo.")
    script(server, BROKEN, GOOD)
    done = cli("design", GOAL, "--answer", "Postgres")
    first, second = server.requests
    assert "sql-reviewer: Reviews SQL" in first.prompt
    assert "Postgres" in first.prompt
    assert "sonnets" not in first.prompt
    assert set(first.tools) == {"Read", "Glob", "Grep"}
    assert "There is no agent 'nobody'" in second.prompt
    assert "--create-missing" not in second.prompt
    assert (cli.root / "workflows/review-sql-migration-locks.flow").read_text() == FLOW
    assert "2. $locks" in done.out
    for said in ("by keywords", "$ echo 001.sql", "locks may ask to use Edit", "30 tokens"):
        assert said in done.err
    [row] = cli.json("stats", "workflow-socratic-designer")
    assert row["calls"] == 2


def test_questions_and_the_offer_to_run(cli, server):
    script(server, "1. Which database?\n2. May it edit?", GOOD, "No locks.")
    terminal = cli.terminal("design", GOAL, "--name", "locks")
    terminal.expect("Which database?")
    terminal.answer(">", "Postgres")
    terminal.answer(">", "")
    terminal.answer("Run it now?", "y")
    terminal.answer("Save as permanent", "n")
    assert terminal.wait().code == 0
    assert "Which database? Postgres\n- May it edit? (Skipped" in server.requests[1].prompt
    assert server.requests[2].prompt == "Look at 001.sql"


def test_the_run_offers_to_trust_the_projects_hooks(cli, server):
    hook = {"hooks": [{"type": "command", "command": "touch hooked"}]}
    cli.write(".claude/settings.json", json.dumps({"hooks": {"SubagentStop": [hook]}}))
    script(server, GOOD, "No locks.")
    terminal = cli.terminal("design", GOAL, "--answer", "Postgres", "--run")
    terminal.answer("Trust them?", "y")
    terminal.answer("Save as permanent", "n")
    assert terminal.wait().code == 0
    assert (cli.root / "hooked").exists()


def test_run_and_json_give_one_value(cli, server):
    script(server, GOOD, "No locks.")
    made = cli.json("design", GOAL, "--run")
    assert (made["agents"], made["run"]["output"]) == (["locks"], "No locks.")


def test_a_weak_model_writes_nothing(cli, server):
    script(server, BROKEN)
    failed = cli("design", GOAL, code=1)
    assert "too weak" in failed.err
    assert "--model" in failed.err
    assert len(server.requests) == 4
    assert not (cli.root / "workflows").exists()


def test_a_cut_off_flow_is_not_taken(cli, server):
    script(server, Reply(f"```flow\n{FLOW}", finish="length"))
    assert "cut off" in cli("design", GOAL, code=1).err
    assert not (cli.root / "workflows").exists()


def test_a_budget_holds(cli, server):
    assert "--token-budget" in cli("design", GOAL, "--token-budget", "10", code=1).err
    assert server.requests == []


def test_ctrl_c_writes_nothing(cli, server):
    release = threading.Event()
    server.respond = lambda _: release.wait() and GOOD
    terminal = cli.terminal("design", GOAL)
    wait_until(lambda: server.requests)
    terminal.press("ctrl-c")
    ended = terminal.wait()
    release.set()
    assert (ended.code, list(cli.root.iterdir())) == (130, [])


def test_only_force_replaces_a_file(cli, server):
    mine = cli.write("workflows/locks.flow", "mine")
    script(server, GOOD)
    cli("design", GOAL, "--name", "locks", code=2)
    cli("design", GOAL, "--name", "../locks", code=2)
    assert server.requests == []
    assert cli.json("design", "locks")["path"] == "workflows/locks-2.flow"
    assert mine.read_text() == "mine"
    cli("design", GOAL, "--name", "locks", "--force")
    assert mine.read_text() == FLOW


def test_a_pattern_from_the_workspaces_own_designer_can_be_called(cli, server):
    cli.write("agents/workflow-syntax-designer.md", "---\ndescription: Ours\n---\nBe terse.")
    script(server, 'Plan:"Plan {{TASK}}":plan -> Explore:"Doubt {plan}"', "fine")
    call = cli.json("design", "--pattern", "plan, then doubt", "--name", "doubt")["call"]
    assert call == 'flow("doubt.flow", TASK="..."):result'
    assert server.requests[0].system.startswith("Be terse.")
    assert "## The language" in server.requests[0].prompt
    assert cli.json("run", "-e", call.replace("...", "a move"))["status"] == "completed"
    assert server.requests[1].prompt == "Plan a move"
