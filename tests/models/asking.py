"""One question to one model, for tests that need no run around it."""

import asyncio
from contextlib import aclosing

from agentctl.core.model import Request, ToolDefinition, ToolResult
from agentctl.core.settings import Settings
from agentctl.models.pool import ModelPool


class FakeToolbox:
    def __init__(self, *names):
        schema = {"type": "object", "properties": {"file_path": {"type": "string"}}}
        self.definitions = [ToolDefinition(name, "A tool.", schema) for name in names]
        self.calls = []

    async def call(self, name, arguments):
        self.calls.append((name, dict(arguments)))
        if any(tool.name == name for tool in self.definitions):
            return ToolResult(f"text of {arguments.get('file_path')}")
        return ToolResult(f"{name} is refused", ok=False)


def request(**fields):
    defaults = {"system": "Be brief.", "prompt": "hi", "max_turns": 5, "on_text": lambda _: None}
    return Request(**{**defaults, "toolbox": FakeToolbox(), **fields})


def ask(ref, env, prices=None, **fields):
    async def main():
        async with aclosing(ModelPool(Settings(prices=prices or {}), env)) as pool:
            return await (await pool.get(ref)).answer(request(**fields))

    return asyncio.run(main())
