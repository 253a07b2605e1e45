import asyncio
import random
import signal
import threading
import time

import pytest

from agentctl.calls.gate import RateLimitState, RequestGate
from agentctl.core.errors import BudgetExceeded
from agentctl.core.model import Usage
from agentctl.core.settings import Limits
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.policy import Policy
from tests.runs.test_resume import NO_QUOTA
from tests.support.cli import wait_until
from tests.support.model_server import Reply
from tests.support.tool_calls import call_tools

PRICE = 'prices."openai:scripted" = {input = 10.0, output = 100.0}\n'
AGENT = "---\ndescription: d\ntools: []\n%s---\nYou work."
# A request that uses all of its 100 tokens costs a little over a cent.
COST = (10 * 10.0 + 100 * 100.0) / 1e6


def lanes(count, agent="w"):
    return " || ".join(f'{agent}:"lane {n}"' for n in range(count))


class ConcurrencyCounter:
    """Counts the requests that are under way at once. The first wait until `expected` have come."""

    def __init__(self, expected=1, turn_away_above=None):
        self._expected = expected
        self._lock = threading.Lock()
        self._limit = turn_away_above
        self.now = self.most = self.turned_away = 0

    def __call__(self, seen):
        with self._lock:
            if self.now == self._limit:
                self.turned_away += 1
                return Reply(status=429, headers={"Retry-After": "0.2"})
            self.now += 1
            self.most = max(self.most, self.now)
        wait_until(lambda: self.most + self.turned_away >= self._expected)
        time.sleep(0.2)  # Time for a request too many to arrive.
        with self._lock:
            self.now -= 1
        return "ok"


@pytest.fixture(autouse=True)
def _worker(cli, server):
    cli.write("agents/w.md", AGENT % "")
    cli.write("agentctl.toml", PRICE)
    server.respond = lambda seen: Reply("ok", output_tokens=100)


class TestBudget:
    def test_forty_lanes_never_spend_more_and_go_on_with_a_higher_one(self, cli, server):
        flags = ("--budget", 0.1, "--max-tokens", 100, "--max-parallel", 40)
        paused = cli("run", "-e", lanes(40), *flags, "--json", code=3)
        assert 0.05 < len(server.requests) * COST <= 0.1
        assert paused.json["cost"] == pytest.approx(len(server.requests) * COST)
        assert paused.err.count("--budget MORE") == 1
        sent = len(server.requests)
        cli("resume", code=3)
        assert len(server.requests) == sent
        cli("resume", "--budget", 0.2, code=3)
        assert 0.15 < len(server.requests) * COST <= 0.2
        cli("resume", "--budget", 1)
        assert len(server.requests) == 40

    def test_requests_wait_for_those_in_flight_before_the_run_gives_up(self, cli, server):
        server.respond = lambda seen: Reply("ok", output_tokens=1)
        cli("run", "-e", lanes(10), "--budget", 0.03, "--max-tokens", 100)
        assert len(server.requests) == 10

    def test_a_request_lost_to_a_kill_counts_as_spent(self, cli, server):
        release = threading.Event()
        server.respond = lambda seen: str(release.wait())
        process = cli.start("run", "-e", lanes(1), "--budget", 0.02, "--max-tokens", 100)
        wait_until(lambda: server.requests)
        process.signal(signal.SIGKILL)
        process.wait()
        release.set()
        cli("resume", code=3)
        assert len(server.requests) == 1

    def test_a_pause_inside_a_tool_loop_keeps_its_turns(self, cli, server):
        glob = [("Glob", {"pattern": "x"})]
        server.respond = lambda seen: Reply(
            "ok", glob * (len(seen.tool_results) < 4), output_tokens=5000
        )
        cli("run", "-e", 'Explore:"w"', "--token-budget", 20_000, "--max-tokens", 5000, code=3)
        assert 0 < len(server.requests) * 5010 <= 20_000
        assert cli.json("resume", "--token-budget", 10**6)["outputTokens"] == 5 * 5000
        assert len(server.requests) == 5

    def test_dollars_need_a_price(self, cli, server):
        refused = cli("run", "-e", lanes(1), "--budget", 1, "--model", "openai:other", code=2)
        assert 'prices."openai:other"' in refused.err
        assert server.requests == []

    def test_an_agents_own_budget_holds_back_that_agent_alone(self, cli):
        cli.write("agents/w.md", AGENT % "limits: {budget: 0.035, max_tokens: 100}\n")
        paused = cli("run", "-e", f"{lanes(5)} || {lanes(5, 'Plan')}", "--json", code=3)
        agents = [step["agent"] for step in paused.json["steps"]]
        assert agents.count("Plan") == 5
        assert 1 <= agents.count("orchestration:w") <= 3
        assert 'agents."w".budget' in paused.err
        cli.write("agentctl.toml", f"{PRICE}agents.w.budget = 1\n")
        cli("resume")

    @pytest.mark.parametrize("seed", range(25))
    def test_no_order_of_requests_overspends(self, seed):
        rng = random.Random(seed)
        policy, traffic, spent = Policy(Limits(token_budget=1000)), RateLimitState(), []

        async def request():
            gate = RequestGate(traffic, [policy], "m", Deadline(), lambda amount: None)
            worst = rng.randint(1, 300)
            async with gate.admit(Usage(0, worst)) as ticket:
                for _ in range(rng.randint(0, 5)):
                    await asyncio.sleep(0)
                spent.append(rng.randint(0, worst))
                if rng.random() < 0.9:
                    ticket.settle(Usage(0, spent[-1]))

        async def main():
            return await asyncio.gather(*(request() for _ in range(40)), return_exceptions=True)

        assert {type(end) for end in asyncio.run(main())} == {type(None), BudgetExceeded}
        assert sum(spent) <= policy.spent.tokens <= 1000
        assert policy.spent.tokens > 700


@pytest.mark.parametrize(
    ("flags", "settings", "header"),
    [
        (("--max-parallel", 2), "", ""),
        ((), "max_parallel = 2", ""),
        ((), "", "limits: {max_parallel: 2}\n"),
    ],
    ids=["flag", "settings", "agent"],
)
def test_max_parallel(flags, settings, header, cli, server):
    server.respond = crowd = ConcurrencyCounter(expected=2)
    cli.write("agentctl.toml", settings)
    cli.write("agents/w.md", AGENT % header)
    cli("run", "-e", lanes(6), *flags)
    assert crowd.most == 2


def test_six_lanes_pass_a_provider_that_takes_two_at_once(cli, server):
    server.respond = crowd = ConcurrencyCounter(expected=3, turn_away_above=2)
    steps = cli.json("run", "-e", lanes(6))["steps"]
    assert [step["status"] for step in steps] == ["passed"] * 6
    assert 1 <= crowd.turned_away <= 8


def test_an_exhausted_quota_also_stops_the_steps_that_wait_for_the_rate(cli, server):
    server.respond = lambda seen: NO_QUOTA
    assert "quota" in cli("run", "-e", lanes(20), "--rate", 1, code=1).err
    assert len(server.requests) == 1


def test_the_rate_holds_back_the_next_request_without_using_its_timeout(cli, server):
    process = cli.start(
        "run",
        "-e",
        f'{lanes(2)} || Bash(timeout=1m):"sleep 3; touch late"',
        "--rate",
        0.1,
        "--timeout",
        "2s",
    )
    wait_until(lambda: server.requests and (cli.root / "late").exists())
    assert (len(server.requests), process.alive) == (1, True)


def test_a_timeout_fails_the_step_and_a_guard_can_take_it(cli, server):
    release = threading.Event()
    server.respond = lambda seen: str(release.wait())
    flow = 'w(timeout=0.2s):"slow" (if failed)~> Bash:"echo took it"'
    assert cli("run", "-e", flow).out == "took it\n"
    assert "timeout of 0.2s" in cli("run", "-e", 'Bash:"sleep 300"', "--timeout", "0.2", code=1).err
    release.set()


def test_a_flag_wins_over_the_agent_and_the_agent_over_the_settings(cli, server):
    server.respond = call_tools(*[("Glob", {"pattern": "x"})] * 9)
    cli.write("agentctl.toml", "max_turns = 1")
    cli.write("agents/w.md", "---\ndescription: d\nmaxTurns: 2\n---\nYou work.")
    for agent, flags, turns in (("Plan", (), 1), ("w", (), 2), ("w", ("--max-turns", 3), 3)):
        server.requests.clear()
        cli("run", "-e", f'{agent}:"go"', *flags, code=1)
        assert len(server.requests) == turns


@pytest.mark.parametrize(
    "flags",
    [
        ("--budget", "-1"),
        ("--budget", "nan"),
        ("--rate", "0"),
        ("--timeout", "soon"),
        ("--timeout", "0s"),
        ("--max-parallel", "0"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(flags, cli):
    assert flags[0] in cli("run", "-e", lanes(1), *flags, code=2).err


def test_an_agents_misspelt_limit_is_not_passed_over(cli):
    cli.write("agents/w.md", AGENT % "limits: {budgt: 1}\n")
    assert "budgt" in cli("run", "-e", lanes(1), code=2).err


def load_slowly():
    import asyncio

    from agentctl.models.pool import ModelPool

    opened = ModelPool._open

    async def slowly(pool, ref):
        await asyncio.sleep(0.3)
        return await opened(pool, ref)

    ModelPool._open = slowly


def test_loading_the_model_is_no_part_of_a_steps_time(cli):
    cli("run", "-e", 'Plan:"go"', before=load_slowly)
    started, finished = (e for e in cli.json("logs")["events"] if e["event"].startswith("Step"))
    assert finished["time"] - started["time"] - finished["seconds"] >= 0.29
