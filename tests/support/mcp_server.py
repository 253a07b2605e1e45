"""A real MCP server: `python mcp_server.py` on stdio, or with `--http` on loopback.

Over HTTP it prints its address first, and wants `Authorization: Bearer dummy`.
"""

import json
import logging
import os
import socket
import sys

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from starlette.responses import Response

NAMES = ("add", "about", "fail", "mixed", "hang", "die", "files.read", "files_read", "long" * 20)
PAGE = 4


def text(value, **fields):
    return types.CallToolResult(content=[types.TextContent(text=value)], **fields)


async def list_tools(_, params):
    start = int(params.cursor) if params and params.cursor else 0
    end = start + PAGE
    tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in NAMES[start:end]]
    return types.ListToolsResult(tools=tools, next_cursor=str(end) if NAMES[end:] else None)


async def call_tool(_, params):
    match params.name:
        case "add":
            total = {"sum": params.arguments["a"] + params.arguments["b"]}
            return text(json.dumps(total), structured_content=total)
        case "about":
            return text(
                json.dumps({"pid": os.getpid(), "args": sys.argv[1:], "env": {**os.environ}})
            )
        case "fail":
            return text("no such row", is_error=True)
        case "mixed":
            note = types.TextResourceContents(uri="note://a", text="a note")
            content = [
                types.ImageContent(data="AAAA", mime_type="image/png"),
                types.EmbeddedResource(resource=note),
                types.ResourceLink(name="b", uri="note://b"),
            ]
            return types.CallToolResult(content=content, structured_content={"rows": 2})
        case "hang":
            await anyio.sleep_forever()
        case "die":
            print("out of memory", file=sys.stderr, flush=True)
            os._exit(1)
    return text(params.name)


server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    print("starting up", file=sys.stderr, flush=True)
    print("a banner that is not JSON", flush=True)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def over_http():
    logging.disable()
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        is_known = (b"authorization", b"Bearer dummy") in scope.get("headers", ())
        handler = app if is_known or scope["type"] != "http" else Response(status_code=401)
        await handler(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


if __name__ == "__main__":
    if "--http" in sys.argv:
        over_http()
    else:
        anyio.run(over_stdio)
