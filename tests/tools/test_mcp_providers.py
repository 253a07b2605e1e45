"""MCP tools as a strict provider sees them, and sessions that a real HTTP server forgets."""

import asyncio
import json
import re
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import pytest
import uvicorn
from jsonschema import Draft202012Validator
from mcp import types
from mcp.server import Server
from starlette.responses import Response

from agentctl.tools.mcp.schema import adapt_schema
from tests.support.model_server import Reply
from tests.tools.helpers import FakeRun, agent
from tests.tools.test_mcp import declare

pytestmark = pytest.mark.slow

TEXT = {"type": "string"}
BY_ID = {"properties": {"kind": {"const": "id"}, "id": TEXT}, "required": ["kind", "id"]}
BY_URL = {"properties": {"kind": {"const": "url"}, "url": TEXT}, "required": ["kind", "url"]}
REFUSED = {
    "one_of": {"oneOf": [BY_ID, BY_URL]},
    "any_of": {"anyOf": [{"$ref": "#/$defs/id"}, BY_URL], "$defs": {"id": BY_ID}},
    "all_of": {"allOf": [BY_ID, {"required": ["id"]}]},
    # The SDK's server refuses to send these, so `serve` puts `raw` in the schema's place.
    "untyped": {"raw": {"oneOf": [BY_ID, BY_URL]}},
    "no_object": {"raw": {"type": "array", "required": True}},
    "negated": {"not": {"required": ["a", "b"]}},
    "listed": {"enum": [{}]},
    "looping": {"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/a", **BY_ID}}},
    "dangling": {"properties": {"a": {"$ref": "#/components/a"}}},
    "old_draft": {"properties": {"a": {"type": "array", "items": [TEXT], "required": True}}},
    "odd_names": {"properties": {"$top": TEXT, "_top": TEXT, "ids[]": TEXT}, "required": ["ids[]"]},
}
BARE_ARRAY = {"properties": {"rows": {"type": ["array", "null"]}}}


@contextmanager
def mcp_server(schemas):
    """A server from before the protocol dropped sessions. `refuse` gives a status, or None."""
    state = SimpleNamespace(calls=[], sessions=set(), refuse=lambda: None, loses_reply=False)

    async def list_tools(*_):
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, input_schema={"type": "object", **schema})
                for name, schema in schemas.items()
            ]
        )

    async def call_tool(_, params):
        state.calls.append(params.arguments)
        return types.CallToolResult(content=[types.TextContent(text=json.dumps(params.arguments))])

    server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
    app = server.streamable_http_app()

    async def discard(_):
        pass

    async def serve(scope, receive, send):
        async def send_raw_schemas(message):
            if b'"raw"' in (body := message.get("body", b"")):
                head, _, data = body.partition(b"data: ")
                reply = json.loads(data, object_hook=lambda each: each.get("raw", each))
                message = {
                    **message,
                    "body": b"%sdata: %s\n\n" % (head, json.dumps(reply).encode()),
                }
            await send(message)

        headers = dict(scope.get("headers", ()))
        if session := headers.get(b"mcp-session-id"):
            state.sessions.add(session.decode())
        is_modern = headers.get(b"mcp-protocol-version", b"") >= b"2026"
        if scope["type"] == "http" and (status := 400 if is_modern else state.refuse()):
            await Response(status_code=status)(scope, receive, send)
        elif state.loses_reply and scope["method"] == "POST":
            await app(scope, receive, discard)
            await Response(status_code=502)(scope, receive, send)
        else:
            await app(scope, receive, send_raw_schemas)

    def forget_sessions():
        for session in list(state.sessions):
            httpx2.delete(state.url, headers={"mcp-session-id": session}, trust_env=False)

    web = uvicorn.Server(uvicorn.Config(serve, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        state.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        state.forget_sessions = forget_sessions
        thread = threading.Thread(target=web.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield state
        finally:
            web.should_exit = True
            thread.join()


def nested(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from nested(child)


def is_refused(schema):
    """What OpenAI's or Anthropic's API answers with a 400."""
    return (
        schema.get("type") != "object"
        or bool({"oneOf", "anyOf", "allOf", "enum", "not", "$ref"} & {*schema})
        or not Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema)
        or not all(re.fullmatch(r"[\w.-]{1,64}", name) for name in schema.get("properties", ()))
        or any(
            ("array" in str(part.get("type")) and "items" not in part)
            or not part.get("$ref", "#/$defs/").startswith("#/$defs/")
            for part in nested(schema)
        )
    )


def strictly(*calls):
    def respond(seen):
        tools = [tool.get("function", tool) for tool in seen.body["tools"]]
        if seen.api == "openai" and len(tools) > 128:
            return Reply(status=400, error="Invalid 'tools': array too long.")
        if any(is_refused(tool.get("parameters") or tool["input_schema"]) for tool in tools):
            return Reply(status=400, error="Invalid schema for function.")
        return "done" if seen.tool_results else Reply(tool_calls=calls)

    return respond


def run_with(cli, server, api, url, tools):
    declare(cli.root, db={"url": url})
    cli.write("agents/user.md", f"---\ndescription: Uses tools\ntools: {tools}\n---\nWork.\n")
    flags = ("--allow", "mcp__db", "--model", f"{api}:scripted")
    return " ".join(cli("run", "-e", 'user:"go"', *flags, env=server.env(api)).err.split())


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_schemas_that_providers_refuse_are_simplified_and_named(cli, server, api):
    for each in (*REFUSED.values(), BARE_ARRAY):
        assert is_refused(each.get("raw", {"type": "object", **each}))
    by_url = {"kind": "url", "url": "u"}
    server.respond = strictly(("mcp__db__one_of", by_url), ("mcp__db__odd_names", {"ids__": "7"}))
    with mcp_server({**REFUSED, "plain": BY_ID, "bare_array": BARE_ARRAY}) as db:
        told = run_with(cli, server, api, db.url, "mcp__db")
    assert db.calls == [by_url, {"ids[]": "7"}]
    assert set(re.findall(r"schema of mcp__db__(\w+)", told)) == set(REFUSED)


def test_alternatives_keep_their_parameters_and_require_only_what_all_do():
    schema = adapt_schema(REFUSED["any_of"]).schema
    kinds = {"anyOf": [{"const": "id"}, {"const": "url"}]}
    assert schema["properties"] == {"kind": kinds, "id": TEXT, "url": TEXT}
    assert schema["required"] == ["kind"]
    assert adapt_schema({"type": "object", **BY_ID}).schema == {"type": "object", **BY_ID}


@pytest.mark.parametrize(
    ("reference", "is_kept"),
    [("#/$defs/a%20b", True), ("#/$defs/n/enum/x", False), ("#/$defs/n/enum/0/a", False)],
)
def test_a_reference_is_dropped_only_if_it_leads_nowhere(reference, is_kept):
    parts = {"properties": {"a": {"$ref": reference}}, "$defs": {"a b": TEXT, "n": {"enum": [1]}}}
    schema = adapt_schema({"type": "object", **parts}).schema
    assert ("$ref" in schema["properties"]["a"]) == is_kept


def test_a_reference_that_is_not_text_is_not_followed():
    schema = {"$ref": "#/components/a", "components": {"a": {"$ref": 5, **BY_ID}}}
    assert adapt_schema(schema).schema["properties"] == BY_ID["properties"]


@pytest.mark.parametrize(("api", "count"), [("openai", 128), ("anthropic", 142)])
def test_built_in_and_named_tools_come_first_under_the_limit(cli, server, api, count):
    server.respond = strictly(("mcp__db__t139", {}))
    with mcp_server({f"t{number}": {} for number in range(140)}) as db:
        told = run_with(cli, server, api, db.url, "mcp__db, mcp__db__t139, Read, TodoWrite")
    offered = server.requests[0].tools
    assert (len(offered), db.calls) == (count, [{}])
    assert {"Read", "TodoWrite", "mcp__db__t139"} <= {*offered}
    assert ("not offered mcp__db__t125," in told) == (api == "openai")


def with_session(root, scenario):
    async def run(db):
        async with FakeRun(root, ["mcp__db"], servers={"db": {"url": db.url}}) as fake:
            step = await fake.step(agent(("mcp__db",)))
            await scenario(db, lambda number: step.call("mcp__db__save", {"n": number}))

    with mcp_server({"save": {}}) as db:
        asyncio.run(run(db))


def test_calls_to_a_forgotten_session_run_once_in_one_new_session(root):
    async def scenario(db, save):
        for sessions in (2, 3):
            db.calls.clear()
            db.forget_sessions()
            results = await asyncio.gather(*map(save, range(4)))
            assert [result.text for result in results] == [f'{{"n": {n}}}' for n in range(4)]
            assert (len(db.calls), len(db.sessions)) == (4, sessions)

    with_session(root, scenario)


def test_a_call_whose_reply_was_lost_is_not_repeated(root):
    async def scenario(db, save):
        db.loses_reply = True
        assert "HTTP 502" in (await save(1)).text
        db.loses_reply = False
        assert (await save(2)).ok
        assert db.calls == [{"n": 1}, {"n": 2}]

    with_session(root, scenario)


def test_a_new_session_that_fails_is_tried_again_at_the_next_call(root):
    async def scenario(db, save):
        db.refuse = lambda: 404
        assert "HTTP 404" in (await save(1)).text
        db.refuse = lambda: None
        assert (await save(2)).ok
        assert db.calls == [{"n": 2}]

    with_session(root, scenario)
