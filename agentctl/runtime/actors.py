"""The actors behind a flow's steps: a model with an agent's prompt and tools, and the shell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentctl.core.agent import AgentSpec
from agentctl.core.events import Outcome
from agentctl.core.model import Delegation, ModelError, Request, ToolResult, Usage
from agentctl.core.settings import Settings
from agentctl.models.pool import ModelPool
from agentctl.models.unsupervised import NoSupervisor, OpenGate
from agentctl.tools.command import run_script
from agentctl.tools.toolbox import AgentToolbox


@dataclass(frozen=True)
class Surroundings:
    """What all actors of a run share."""

    root: Path
    extra_dirs: Sequence[Path]
    env: Mapping[str, str]
    settings: Settings
    models: ModelPool


@dataclass(frozen=True, slots=True)
class Task:
    text: str
    """A prompt, or a script."""
    on_text: Callable[[str], None]
    on_tool: Callable[[str, Mapping[str, Any], ToolResult], None]
    model: str = ""
    with_tools: bool = False


@dataclass(frozen=True, slots=True)
class Done:
    outcome: Outcome
    usage: Usage | None = None
    halts: bool = False
    """Every further call would fail in the same way."""


class ModelActor:
    def __init__(self, agent: AgentSpec, around: Surroundings) -> None:
        self._agent = agent
        self._around = around

    async def on_message(self, task: Task) -> Done:
        around = self._around
        request = Request(
            system=self._agent.prompt,
            prompt=task.text,
            toolbox=AgentToolbox(
                self._agent, around.root, around.extra_dirs, task.on_tool, enabled=task.with_tools
            ),
            max_tokens=around.settings.max_tokens,
            max_turns=around.settings.max_turns,
            on_text=task.on_text,
            gate=OpenGate(),
            supervisor=NoSupervisor(),
            turns=(),
            on_turn=lambda _: None,
            delegation=Delegation(
                tools=self._agent.tools if task.with_tools else (),
                disallowed_tools=self._agent.disallowed_tools,
                rules=tuple,
                root=str(around.root),
                extra_dirs=tuple(map(str, around.extra_dirs)),
            ),
        )
        try:
            model = await around.models.get(task.model)
            answer = await model.answer(request)
        except ModelError as error:
            return Done(Outcome("failed", error.partial, str(error)), error.usage, error.halts)
        return Done(Outcome("passed", answer.text), answer.usage)


class ShellActor:
    def __init__(self, around: Surroundings) -> None:
        self._around = around

    async def on_message(self, task: Task) -> Done:
        return Done(await run_script(task.text, self._around.root, self._around.env, task.on_text))
