"""Checkpoints and judgements with no terminal: a durable pause, and the flags that answer it."""

import pytest

TWO_LANES = '[@left:"Left?":l -> Bash:"echo L {l}"] || [@right:"Right?":r -> Bash:"echo R {r}"]'
DECISION = '@ship:"Ship?" (if approved)~> Bash:"echo shipped" ~> (if rejected)~> Bash:"echo held"'


def test_a_checkpoint_pauses_and_says_how_to_answer(cli):
    paused = cli("run", "-e", 'Bash:"echo v1":v -> @ship:"Ship {v}?" -> Bash:"echo done"', code=3)
    run = cli.json("runs")[0]
    assert run["status"] == "paused"
    assert "Ship v1?" in paused.err
    assert f"agentctl resume {run['run']} --yes" in paused.err
    assert cli.json("resume", code=3)["waiting"][0]["question"] == "Ship v1?"
    assert cli("resume", "--yes").out == "done\n"


@pytest.mark.parametrize(("flag", "output"), [("--yes", "shipped\n"), ("--reject", "held\n")])
def test_guards_test_the_answer(flag, output, cli):
    cli("run", "-e", DECISION, code=3)
    assert cli("resume", flag).out == output


def test_a_rejection_that_no_guard_tests_ends_the_run_and_is_asked_again(cli):
    cli("run", "-e", '@ship -> Bash:"echo shipped"', code=3)
    assert "rejected at @ship" in cli("resume", "--reject", code=1).err
    cli("resume", code=3)
    assert cli("resume", "--yes").out == "shipped\n"


def test_two_lanes_wait_at_once_and_each_is_answered_by_itself(cli):
    waiting = cli.json("run", "-e", TWO_LANES, code=3)["waiting"]
    assert [question["name"] for question in waiting] == ["@left", "@right"]
    assert "--at" in cli("resume", "--answer", "both", code=2).err
    after_one = cli.json("resume", "--at", waiting[1]["id"], "--answer", "2", code=3)
    assert [step["output"] for step in after_one["steps"]] == ["R 2"]
    assert cli("resume", "--at", "left", "--answer", "1").out == "L 1\n\nR 2\n"


def test_resume_yes_answers_what_waits_and_no_later_checkpoint(cli):
    cli("run", "-e", '@one -> @two -> Bash:"true"', code=3)
    assert cli.json("resume", "--yes", code=3)["waiting"][0]["name"] == "@two"


def test_run_yes_approves_every_checkpoint_also_after_a_resume(cli):
    cli("run", "--yes", "-e", '@one -> Bash:"test -e mended" -> @two -> Bash:"echo end"', code=1)
    cli.write("mended", "")
    assert cli("resume").out == "end\n"


@pytest.mark.parametrize(
    "flags", [("--yes", "--reject"), ("--at", "1"), ("--at", "nowhere", "--yes")]
)
def test_flags_that_answer_nothing_are_refused(flags, cli):
    cli("run", "-e", DECISION, code=3)
    cli("resume", *flags, code=2)
    assert cli.json("runs")[0]["status"] == "paused"


def test_an_unclear_judgement_pauses_even_under_yes(cli, server):
    server.respond = lambda seen: "Hard to say."
    flow = 'Bash:"echo diff" (if "it is risky")~> Bash:"echo careful" ~> (else)~> Bash:"echo go"'
    assert "Hard to say." in cli("run", "--yes", "-e", flow, code=3).err
    assert "takes one of" in cli("resume", "--answer", "perhaps", code=2).err
    assert cli("resume", "--reject").out == "go\n"
    assert len(server.requests) == 1


def test_a_judgement_and_its_reason_are_journalled(cli, server):
    server.respond = lambda seen: "YES\nIt drops a table."
    cli("run", "-e", 'Bash:"echo diff" (if "it is risky")~> Bash:"echo careful"')
    assert "It drops a table." in cli("logs").out
    assert cli.json("stats") == []


def test_an_unclear_route_is_answered_by_number(cli, server):
    server.respond = lambda seen: "UNCLEAR"
    flow = 'Bash:"echo t":t -> route({t}) => [(if "A")~> Bash:"echo a" || (if "B")~> Bash:"echo b"]'
    assert "--answer NUMBER" in cli("run", "-e", flow, code=3).err
    cli("resume", "--yes", code=2)
    assert cli("resume", "--answer", "2").out == "b\n"
