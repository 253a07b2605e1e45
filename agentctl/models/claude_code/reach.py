"""The most that an agent can be granted: its own tools, inside the run's folders."""

import os
from pathlib import Path

from agentctl.core.model import Delegation, ModelError
from agentctl.core.tool_names import NEED_LEAVE, READERS, WRITERS
from agentctl.models.claude_code.rules import absolute_scope, covers_command, covers_path, scopes_of


class Reach:
    def __init__(self, delegation: Delegation) -> None:
        self.root = Path(os.path.realpath(delegation.root))
        self.extra_dirs = [Path(os.path.realpath(folder)) for folder in delegation.extra_dirs]
        self._disallowed = delegation.disallowed_tools
        self.tools: dict[str, list[str] | None] = {}
        """The agent's tools, each with the scopes that it is limited to."""
        # Claude Code's other tools start agents, schedule work or need a person, past our rules.
        for tool in (*READERS, *NEED_LEAVE):
            scopes = [None] if delegation.tools is None else scopes_of(tool, delegation.tools)
            if scopes and None not in scopes_of(tool, self._disallowed):
                self.tools[tool] = None if None in scopes else list(filter(None, scopes))
        for tool in READERS:
            if only := self.tools.get(tool):
                raise ModelError(
                    f"Claude Code cannot limit {tool} to {', '.join(only)}, as the agent asks.",
                    "List what it may not read under disallowedTools, or use another model.",
                )

    def forbidden(self, *tools: str) -> list[str]:
        """The scopes that the agent's `disallowedTools` name."""
        return [scope for tool in tools for scope in scopes_of(tool, self._disallowed) if scope]

    def includes_file(self, tool: str, path: Path) -> bool:
        def is_among(scopes: list[str]) -> bool:
            return covers_path((absolute_scope(scope, self.root) for scope in scopes), path)

        only = self.tools[tool]
        return (
            any(path.is_relative_to(folder) for folder in (self.root, *self.extra_dirs))
            and not is_among(self.forbidden(*READERS, *(WRITERS if tool in WRITERS else ())))
            and (only is None or is_among(only))
        )

    def includes(self, tool: str, subject: str) -> bool:
        """`subject` is a command, or `domain:HOST`."""
        only = self.tools[tool]
        return not any(covers_command(scope, subject) for scope in self.forbidden(tool)) and (
            only is None or any(covers_command(scope, subject) for scope in only)
        )
