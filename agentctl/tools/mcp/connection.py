"""One running MCP server. Importing this loads the `mcp` package, which is slow."""

import asyncio
import logging
import math
import os
import tempfile
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from agentctl import __version__
from agentctl.core.model import ToolDefinition, ToolResult
from agentctl.tools.environment import redacted, without_secrets
from agentctl.tools.hosts import host_of, is_private
from agentctl.tools.mcp.config import Launch, ServerFailed
from agentctl.tools.mcp.content import text_of
from agentctl.tools.mcp.tether import tethered_server
from agentctl.tools.output import shortened

# Long enough for `npx` or `uvx` to download the server.
START_SECONDS = 60
_ERROR_BYTES = 1000

# Without a handler, Python prints the package's tracebacks over the live view.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    """Lives in a task of its own, so that what befalls one step never reaches the server."""

    def __init__(self, name: str, launch: Launch, root: Path, env: Mapping[str, str]) -> None:
        self._name = name
        self._launch = launch
        self._root = root
        self._env = env
        self._client: Client | None = None
        self._tools: list[ToolDefinition] | None = None
        self._failure = "the run has ended"
        self._refusal = ""
        self._settled = asyncio.Event()
        self._stderr = tempfile.TemporaryFile("a+")  # noqa: SIM115
        # Unlike `Task.cancel`, this lets the transport finish its shielded shutdown.
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self._task = asyncio.create_task(self._serve())

    async def tools(self) -> list[ToolDefinition]:
        """Under the server's own names. Waits for it to start."""
        await self._settled.wait()
        if self._tools is None:
            hint = "Check its address and headers." if self._launch.url else "Try its command."
            raise ServerFailed(self._name, self._explained(self._failure), hint)
        return self._tools

    async def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        if self._client is None:
            return self._failed(f"has stopped: {self._failure}")
        seconds = self._launch.timeout / 1000
        try:
            with anyio.fail_after(seconds):
                result = await self._client.call_tool(tool, arguments)
        except TimeoutError:
            return self._failed(
                f"gave no answer in {seconds:g} seconds; the call may or may not have taken effect"
            )
        except Exception as error:  # the package has no common base for what a server can cause
            return self._failed(f"failed: {_cause(error)}")
        return ToolResult(shortened(self._redacted(text_of(result))), ok=not result.is_error)

    async def aclose(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._task])
        self._stderr.close()

    async def _serve(self) -> None:
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    client = await self._connect(stack)
                    self._tools, self._client = await _list_tools(client), client
                    self._scope.deadline = math.inf
                    self._settled.set()
                    await anyio.sleep_forever()
            if self._tools is None:
                self._failure = f"it gave no list of tools in {START_SECONDS:g} seconds"
        except Exception as error:
            self._failure = _cause(error)
        finally:
            self._client = None
            self._settled.set()

    async def _connect(self, stack: AsyncExitStack) -> Client:
        launch = self._launch
        transport: Transport
        if launch.url:
            http = httpx2.AsyncClient(
                headers=launch.headers,
                timeout=httpx2.Timeout(30, read=launch.timeout / 1000 + 30),
                trust_env=not is_private(host_of(launch.url)),
                event_hooks={"response": [self._note_status]},
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                launch.url, http_client=http, keep_open_on_network_error=True
            )
        else:
            env = {**without_secrets(self._env), **launch.env}
            words = [launch.command, *launch.args]
            transport = tethered_server(stack, words, env, self._root, self._stderr)
        # A result that misses its own schema still tells the model what the call did.
        client = Client(
            transport,
            client_info=types.Implementation(name="agentctl", version=__version__),
            validate_tool_results=False,
        )
        return await stack.enter_async_context(client)

    async def _note_status(self, response: httpx2.Response) -> None:
        """The package reports an HTTP error without its status."""
        if response.request.method == "POST":
            self._refusal = f" (HTTP {response.status_code})" if response.is_error else ""

    def _failed(self, what: str) -> ToolResult:
        return ToolResult(self._explained(f"The MCP server {self._name!r} {what}"), ok=False)

    def _explained(self, failure: str) -> str:
        written = ""
        if not self._stderr.closed:
            descriptor = self._stderr.fileno()
            # Twice what is shown, so that a secret is not cut in two before it is hidden.
            start = max(os.fstat(descriptor).st_size - 2 * _ERROR_BYTES, 0)
            tail = os.pread(descriptor, 2 * _ERROR_BYTES, start).decode(errors="replace")
            written = self._redacted(tail).strip()[-_ERROR_BYTES:]
        failure = shortened(self._redacted(f"{failure.rstrip('.')}{self._refusal}."))
        return f"{failure} It last wrote:\n{written}" if written else failure

    def _redacted(self, text: str) -> str:
        return redacted(redacted(text, self._env), self._launch.env | self._launch.headers)


async def _list_tools(client: Client) -> list[ToolDefinition]:
    tools: dict[str, ToolDefinition] = {}
    cursor = None
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            # Some providers reject an object without `properties`.
            schema = {"type": "object", "properties": {}, **tool.input_schema}
            tools[tool.name] = ToolDefinition(tool.name, tool.description or tool.name, schema)
        if (cursor := page.next_cursor) is None:
            break
    return list(tools.values())


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
