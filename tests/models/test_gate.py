"""How the tool loop reserves budget, settles usage and records turns."""

import json
from random import Random

import msgspec
import pytest
from genai_prices import Usage as PricedUsage
from genai_prices.data_snapshot import get_snapshot

from agentctl.core.model import ModelError, Turn, Usage
from agentctl.core.settings import Price, Settings
from agentctl.models.pricing import OPT_IN_SPEEDS, find_pricing, has_price
from agentctl.models.token_limits import MIN_BUDGETED_TOKENS
from tests.models import helpers
from tests.models.helpers import FakeGate, FakeToolbox, Paused, every_api
from tests.support.model_server import Reply


def read_thrice(seen):
    done = len(seen.tool_results)
    calls = [("Read", f'{{"z": 1,  "file_path": "é{done}"}}'), ("Read", "{broken")]
    if seen.api == "google":  # Its arguments are always an object.
        calls = [("Read", {"z": 1, "file_path": f"é{done}"}), ("Read", {})]
    return Reply(f"Turn {done}.", calls) if done < 6 else "done"


@every_api
def test_each_request_reserves_its_worst_case_and_settles(server, ask, provider):
    server.respond, gate = read_thrice, FakeGate(has_budget=True)
    prices = {f"{provider}:scripted": Price(input=1e6, output=2e6)}
    ask(prices, gate=gate, toolbox=FakeToolbox("Read"), prompt="語" * 5000)
    first = gate.tickets[0].worst
    assert first.input_tokens > 15_000
    assert first.cost == first.input_tokens + 2 * MIN_BUDGETED_TOKENS
    assert [ticket.settled for ticket in gate.tickets] == [Usage(10, 5, 20.0)] * 4
    assert {seen.max_tokens for seen in server.requests} == {MIN_BUDGETED_TOKENS}


@pytest.mark.parametrize("usage", [None, {}])
def test_the_worst_case_includes_the_history(server, usage):
    call = [("Read", {"file_path": "x" * 9000})]
    reply = Reply("", call, input_tokens=4000, output_tokens=9000, usage=usage)
    server.respond, gate = lambda seen: "done" if seen.tool_results else reply, FakeGate()
    helpers.ask("openai:x", server.env(), gate=gate, toolbox=FakeToolbox("Read"), prompt="y" * 4000)
    assert gate.tickets[1].worst.input_tokens > 4000 + 9000 + 9000


@pytest.mark.parametrize(
    ("ref", "field"),
    [
        ("openai:qwen3", "max_tokens"),
        ("openai:gpt-oss:20b", "max_tokens"),
        ("openai:gpt-5", "max_completion_tokens"),
        ("ollama:qwen3", "max_tokens"),
    ],
)
def test_the_cap_is_sent_in_the_field_that_the_server_honours(server, ref, field):
    helpers.ask(ref, {**server.env(), "OLLAMA_BASE_URL": server.url}, max_tokens=77)
    assert {k: v for k, v in server.requests[0].body.items() if k.startswith("max_")} == {field: 77}


@every_api
def test_a_rejected_request_is_free_and_an_unknown_cost_stays_reserved(server, ask):
    script = [
        Reply(status=429, headers={"retry-after-ms": "2"}),
        Reply(status=529),
        Reply(status=504),
        Reply("half", finish="drop"),
        Reply("whole"),
    ]
    server.respond, gate = lambda _: script[len(server.requests) - 1], FakeGate()
    assert ask(gate=gate).text == "whole"
    assert [t.settled for t in gate.tickets] == [Usage(), Usage(), None, None, Usage(10, 5)]
    assert [t.wait for t in gate.tickets] == [pytest.approx(0.002, rel=0.3), 0, 0, None, None]


@pytest.mark.parametrize(
    "reply", [Reply("a", usage={}), Reply("a", input_tokens=0, output_tokens=0)]
)
def test_a_server_that_reports_no_usage_is_not_taken_for_free(server, reply):
    server.respond, gate = lambda _: reply, FakeGate()
    answer = helpers.ask("openai:x", server.env(), {"openai:x": Price(1, 1)}, gate=gate)
    assert (answer.usage.cost, gate.tickets[0].settled) == (None, None)


@every_api
def test_a_resumed_loop_sends_the_requests_of_an_uninterrupted_one(server, ask):
    server.respond, turns, whole = read_thrice, [], FakeToolbox("Read")
    ask(toolbox=whole, on_turn=turns.append)
    assert [turn.usage for turn in turns] == [Usage(10, 5)] * 3
    unbroken, resumed = server.requests[2], FakeToolbox("Read")
    journalled = msgspec.json.decode(msgspec.json.encode(turns[:2]), type=list[Turn])
    answer = ask(toolbox=resumed, turns=journalled)
    assert json.dumps(server.requests[4].body) == json.dumps(unbroken.body)
    assert (resumed.calls, answer.usage) == (whole.calls, Usage(20, 10))

    with pytest.raises(ModelError, match="after 2 turns") as caught:
        ask(toolbox=resumed, turns=journalled, max_turns=2)
    assert caught.value.usage == Usage(cost=0.0)
    assert (caught.value.restart, len(server.requests)) == (False, 6)


@every_api
def test_turns_of_another_back_end_call_for_a_restart(failure):
    assert failure("unused", turns=[Turn({"text": "x"}, Usage())]).restart


@every_api
def test_a_pause_passes_through_with_the_turn_recorded(server, ask):
    def pause(*_):
        raise Paused

    server.respond, turns, toolbox = read_thrice, [], FakeToolbox("Read")
    toolbox.call = pause
    for fields in ({"gate": FakeGate(admits=0)}, {"on_text": pause}, {"toolbox": toolbox}):
        with pytest.raises(Paused):
            ask(on_turn=turns.append, **fields)
    assert (len(turns), len(server.requests)) == (1, 2)


@pytest.mark.parametrize(
    ("ref", "known"),
    [
        ("anthropic:claude-sonnet-5-5", True),
        ("local", True),
        ("claude-code:haiku", True),
        ("openai:mine", True),
        ("openai:other", False),
        ("ollama:qwen3", False),
    ],
)
def test_has_price(ref, known):
    assert has_price(ref, Settings(prices={"openai:mine": Price(1, 1)})) == known


def test_cached_input_is_counted_and_never_costs_more_than_was_reserved(server):
    ref, costs = "anthropic:claude-sonnet-5-5", []
    for field in ("cache_read_input_tokens", "input_tokens", "cache_creation_input_tokens"):
        counts = {"input_tokens": 0, field: 5000}
        server.respond = lambda _, counts=counts: Reply("a", usage=counts)
        usage = helpers.ask(ref, server.env("anthropic")).usage
        assert usage.input_tokens == 5000
        costs.append(usage.cost)
    assert costs[0] < costs[1] < costs[2] <= find_pricing(ref, Settings(), {}).max_cost(5000, 5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "azure"])
def test_the_most_that_a_request_can_cost_is_its_highest_listed_price(provider):
    snapshot, random, checked = get_snapshot(), Random(1), 0
    maker = snapshot.find_provider(None, provider.replace("azure", "openai"), None)
    for name in random.sample([model.id for model in maker.models], 12):
        if not (pricing := find_pricing(f"{provider}:{name}", Settings(), {})):
            continue
        seller, model = snapshot.find_provider_model(name, None, provider, None)
        tiers = [v.when for v in model.price_variants or ()]
        for read in (1000, 300_000):
            costs = [
                model.calc_price(
                    PricedUsage(input_tokens=read, output_tokens=500, cache_write_tokens=cached),
                    seller,
                    price_context=tier,
                ).total_price
                for cached in (0, read)
                for tier in (None, *tiers)
                if not (tier and OPT_IN_SPEEDS & {*tier.values()})
            ]
            assert pricing.max_cost(read, 500) == float(max(costs)), name
            checked += 1
    assert checked >= 10


def test_cached_and_reasoning_tokens_are_counted_once(server):
    details = {
        "prompt_tokens_details": {"cached_tokens": 8},
        "completion_tokens_details": {"reasoning_tokens": 4},
    }
    plain = helpers.ask("openai:gpt-5", server.env()).usage
    server.respond = lambda _: Reply("a", usage=details)
    usage = helpers.ask("openai:gpt-5", server.env()).usage
    assert (usage.input_tokens, usage.output_tokens) == (10, 5)
    assert usage.cost < plain.cost


def test_anthropic_caches_only_a_tool_loop(server):
    for toolbox in (FakeToolbox(), FakeToolbox("Read")):
        helpers.ask("anthropic:x", server.env("anthropic"), toolbox=toolbox)
    assert ["cache_control" in json.dumps(seen.body) for seen in server.requests] == [False, True]
