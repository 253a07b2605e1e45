import asyncio
import copy
import json
import ssl
import threading
from contextlib import aclosing

import httpx2
import pytest

from agentctl.core.model import Message, ModelError, Usage
from agentctl.core.settings import Price, Settings
from agentctl.models import retry
from agentctl.models.backends import openai
from agentctl.models.backends.connection import http_client
from agentctl.models.pool import ModelPool
from agentctl.models.refs import PROVIDERS
from agentctl.tools.todo_write import TODO_TOOL
from agentctl.tools.toolbox import BUILTIN_TOOLS
from tests.models import helpers
from tests.models.helpers import FakeToolbox, every_api, request
from tests.support.model_server import DUMMY_KEY, ModelServer, Reply

DAILY_QUOTA = {
    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
    "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}],
}
READ = Reply(tool_calls=[("Read", {"file_path": "a.txt"})])


@every_api
def test_an_answer_is_streamed_and_counted(server, ask, api):
    pieces = []
    answer = ask(on_text=pieces.append, max_tokens=77)
    assert pieces == ["answer ", "to: ", "hi"]
    assert (answer.text, answer.usage) == ("answer to: hi", Usage(10, 5, cost=None))
    (seen,) = server.requests
    assert (seen.api, seen.model, seen.system, seen.tools) == (api, "scripted", "Be brief.", [])
    assert seen.max_tokens == 77


def test_earlier_messages_are_sent_before_the_prompt_and_reserved_for(server, ask):
    earlier, gate = (
        [Message("user", "x" * 5000), Message("assistant", "Noted.")],
        helpers.FakeGate(),
    )
    ask(messages=earlier, prompt="And now?", gate=gate)
    [seen] = server.requests
    sent = [message for message in seen.body["messages"] if message["role"] != "system"]
    assert [message["role"] for message in sent] == ["user", "assistant", "user"]
    for message, text in zip(sent, ["x" * 5000, "Noted.", "And now?"], strict=True):
        assert text in str(message["content"])
    assert seen.system == "Be brief."
    assert gate.tickets[0].worst.input_tokens > 5000


@every_api
def test_tool_loop(server, ask, provider):
    calls = [("Read", {"file_path": "a.txt"}), ("Bash", {"command": "ls"})]
    server.respond = lambda seen: "done" if seen.tool_results else Reply("Looking.", calls)
    toolbox = FakeToolbox("Read")
    answer = ask(toolbox=toolbox, prices={f"{provider}:scripted": Price(input=1000, output=2000)})
    assert (answer.text, answer.usage) == ("done", Usage(20, 10, pytest.approx(0.04)))
    assert toolbox.calls == calls
    assert server.requests[1].tools == ["Read"]
    read, refusal = server.requests[1].tool_results
    assert read == "text of a.txt"
    assert "Bash is refused" in refusal


@pytest.mark.parametrize("call", [("Bash", {"command": "ls"}), ("Read", "{broken")])
def test_any_call_reaches_the_toolbox_with_no_tool_on_offer(server, ask, call):
    server.respond = lambda seen: seen.tool_results[0] if seen.tool_results else Reply("", [call])
    assert f"{call[0]} is refused" in ask().text


@every_api
def test_a_known_model_is_priced(server, provider):
    ref = f"{provider}:{PROVIDERS[provider].tiers['sonnet']}"
    assert helpers.ask(ref, server.env(provider), toolbox=FakeToolbox("Read")).usage.cost > 0


@every_api
def test_turns_are_limited(failure):
    toolbox = FakeToolbox("Read")
    error = failure(READ, toolbox=toolbox, max_turns=3)
    assert "after 3 turns" in error.message
    assert (error.usage.input_tokens, len(toolbox.calls)) == (30, 2)


@every_api
def test_a_failure_keeps_the_usage_of_earlier_turns(server, ask):
    server.respond = lambda seen: Reply(status=400, error="no") if seen.tool_results else READ
    with pytest.raises(ModelError, match=r"rejected the request \(HTTP 400\): no") as caught:
        ask(toolbox=FakeToolbox("Read"))
    assert caught.value.usage == Usage(10, 5)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (Reply("half an", finish="length"), "cut off"),
        (Reply("", READ.tool_calls, finish="length"), "cut off"),
        (Reply("I cannot", finish="refusal"), "refused"),
        (Reply(""), "empty answer"),
        (Reply("half an", finish="drop"), "breaking off"),
    ],
)
@every_api
def test_an_incomplete_answer_fails(failure, reply, complaint):
    error = failure(reply)
    assert complaint in error.message
    assert (error.partial, error.halts) == (reply.text, False)


@every_api
def test_a_bad_key_halts_and_is_not_shown(server, failure, provider):
    reply = Reply(status=401, error=f"Incorrect key: {DUMMY_KEY}")
    if provider == "google":
        details = [
            {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
        ]
        reply = Reply(status=400, error={"message": "API key not valid.", "details": details})
    error = failure(reply)
    assert f"{provider.upper()}_API_KEY" in error.message
    assert DUMMY_KEY not in str(error)
    assert (error.halts, len(server.requests)) == (True, 1)


@every_api
def test_an_exhausted_quota_halts_and_is_not_retried(server, failure, api):
    status, body = {
        "openai": (429, {"code": "insufficient_quota", "message": "Out of quota"}),
        "anthropic": (
            400,
            {"type": "invalid_request_error", "message": "Your credit balance is too low"},
        ),
        "responses": (429, {"code": "insufficient_quota", "message": "Out of quota"}),
        "google": (429, {"message": "Out of quota", "details": [DAILY_QUOTA]}),
    }[api]
    error = failure(Reply(status=status, error=body))
    assert "is used up" in error.message
    assert (error.halts, len(server.requests)) == (True, 1)


@every_api
def test_an_unknown_model(failure, provider):
    error = failure(Reply(status=404, error="no such model"))
    assert f"does not know the model {provider}:scripted" in error.message


@every_api
def test_a_prompt_past_the_context(failure, api):
    body = {
        "openai": {"code": "context_length_exceeded", "message": "Too many tokens"},
        "anthropic": {"type": "invalid_request_error", "message": "prompt is too long: 9 > 8"},
        "responses": {"code": "context_length_exceeded", "message": "Too many tokens"},
        "google": "The input token count (9) exceeds the maximum number of tokens allowed (8).",
    }[api]
    error = failure(Reply(status=400, error=body))
    assert "too long for the context" in error.message
    assert not error.halts


@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_unreachable_server_halts(provider):
    with ModelServer() as closed:
        variable = PROVIDERS[provider].url_variable
    env = {variable: closed.url, PROVIDERS[provider].key_variables[0]: DUMMY_KEY}
    env["AWS_REGION"] = "eu-west-1"
    with pytest.raises(ModelError, match=f"Cannot reach {closed.url}") as caught:
        helpers.ask(f"{provider}:{'a/b' if provider == 'openrouter' else 'scripted'}", env)
    assert caught.value.halts
    assert variable in caught.value.hint


@every_api
def test_retries_are_bounded(server, failure):
    assert "after retries (HTTP 503)" in failure(Reply(status=503)).message
    assert len(server.requests) == retry.MAX_ATTEMPTS


@every_api
def test_retry_after_is_honoured(server, ask, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(waits.append(seconds) or 0))
    busy = Reply(status=429, headers={"Retry-After": "20"})
    server.respond = lambda _: busy if len(server.requests) == 1 else "at last"
    assert ask().text == "at last"
    assert 20 <= max(waits) <= 25


@every_api
def test_a_very_long_retry_after_is_not_waited_for(failure):
    error = failure(Reply(status=429, headers={"Retry-After": "3600"}))
    assert "3,600 seconds" in error.message
    assert error.halts


@every_api
def test_cancelling_does_not_wait_for_the_server(server, provider):
    arrived, release = threading.Event(), threading.Event()
    server.respond = lambda _: (arrived.set(), release.wait(), "late")[-1]

    async def main():
        async with aclosing(ModelPool(Settings(), server.env(provider))) as pool:
            model, same = await asyncio.gather(pool.get(f"{provider}:x"), pool.get(f"{provider}:x"))
            assert model is same
            call = asyncio.create_task(model.answer(request()))
            await asyncio.to_thread(arrived.wait)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call

    asyncio.run(main())
    release.set()


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_a_server_on_loopback_needs_no_key_and_no_proxy(server, provider, monkeypatch):
    with ModelServer() as proxy:
        monkeypatch.delenv("NO_PROXY")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("http_proxy", proxy.url)
        answer = helpers.ask(f"{provider}:x", {PROVIDERS[provider].url_variable: server.url})
    assert (answer.text, proxy.requests) == ("answer to: hi", [])


def test_openai_itself_is_spoken_to_through_the_responses_api():
    async def main():
        async with openai.connect("openai:x", {"OPENAI_API_KEY": DUMMY_KEY}) as connection:
            return connection.model

    assert isinstance(asyncio.run(main()), openai.OpenAIResponsesModel)


def test_every_loopback_address_bypasses_the_proxy():
    assert not http_client("http://127.0.1.1:1", client_class=dict)["trust_env"]


def test_an_unusable_proxy_setting(monkeypatch):
    monkeypatch.setenv("https_proxy", "gopher://127.0.0.1:1")
    with pytest.raises(ModelError, match="proxy or certificate settings"):
        http_client("https://model.invalid")


@pytest.mark.parametrize(
    ("url", "trusts_the_system"),
    [("http://localhost:1", False), ("https://localhost:1", True), ("http://model.invalid", True)],
)
def test_certificates_are_read_unless_http_stays_on_this_machine(url, trusts_the_system):
    verify = http_client(url, client_class=dict)["verify"]
    if trusts_the_system:
        assert verify.get_ca_certs() == httpx2.create_ssl_context().get_ca_certs() != []
    else:
        assert (verify.verify_mode, verify.get_ca_certs()) == (ssl.CERT_REQUIRED, [])


def test_a_prompt_that_is_not_unicode(failure):
    assert "not valid Unicode" in failure("unused", prompt="\udcff").message


def test_a_compatible_servers_own_finish_reason(server):
    server.respond = lambda _: Reply("whole", finish="eos")
    assert helpers.ask("openai:x", server.env("openai")).text == "whole"


@pytest.mark.parametrize("api", ["openai", "responses", "anthropic", "google"], indirect=True)
def test_no_provider_changes_the_tool_schemas_that_all_calls_share(server, ask, api):
    toolbox = FakeToolbox()
    toolbox.definitions = [tool.definition for tool in (*BUILTIN_TOOLS.values(), TODO_TOOL)]
    before = copy.deepcopy(toolbox.definitions)
    ask(toolbox=toolbox)
    assert "old_string" in json.dumps(server.requests[0].body)
    assert toolbox.definitions == before
