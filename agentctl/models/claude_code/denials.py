"""A call that Claude Code denied, as a question for the supervisor."""

import difflib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentctl.core.supervision import Leave
from agentctl.core.tool_names import READERS, WRITERS
from agentctl.models.claude_code.events import Denial
from agentctl.models.claude_code.guarded import is_control, is_secret
from agentctl.models.claude_code.reach import Reach
from agentctl.models.claude_code.rules import literal_command, literal_path

# Its words for a command that touches a guarded file or is disallowed to the agent.
_DENIED_BY_RULE = re.compile(r"Permission to use Bash with command .* has been denied\.", re.DOTALL)
_HOST = re.compile(r"\w+://(?:[^/?#@]*@)?(\[[^\]]*\]|[^/?#:]+)")


def leave_for(denial: Denial, told: str, reach: Reach) -> Leave | None:
    """None for what nobody can grant. `told` is what the model got as the call's result."""
    tool, given = denial.tool_name, denial.tool_input
    if tool not in reach.tools:
        return None
    if tool in (*READERS, *WRITERS):
        return _file_leave(tool, given, reach)
    if tool == "Bash":
        command = str(given.get("command", ""))
        if _DENIED_BY_RULE.fullmatch(told) or not reach.includes(tool, command):
            return None
        caution = "Claude Code runs it outside any sandbox."
        return Leave(tool, command, f"Bash({literal_command(command)})", caution=caution)
    if tool == "WebFetch":
        url = str(given.get("url", ""))
        host = _HOST.match(url)
        if not host or not reach.includes(tool, scope := f"domain:{host[1].lower()}"):
            return None
        return Leave(tool, url, f"WebFetch({literal_command(scope)})")
    return Leave(tool, str(given.get("query", "")), tool)


def _file_leave(tool: str, given: Mapping[str, Any], reach: Reach) -> Leave | None:
    written = str(given.get("file_path") or given.get("path") or "")
    if "\0" in written:
        return None
    path = Path(os.path.realpath(reach.root / written))
    if not reach.includes_file(tool, path):
        return None
    in_root = path.is_relative_to(reach.root)
    name = path.relative_to(reach.root) if in_root else path
    preview = _diff(str(name), given) if tool in WRITERS else ""
    if not (is_secret(name) or (tool in WRITERS and is_control(name))):
        return Leave(tool, str(name), tool, preview) if tool in WRITERS else None
    if not in_root:
        return None
    tool = tool if tool in WRITERS else "Read"
    rule = f"{tool}(./{literal_path(name)})"
    return Leave(
        tool, str(name), rule, preview, "This file is guarded: it holds secrets or settings."
    )


def _diff(name: str, given: Mapping[str, Any]) -> str:
    old, new = given.get("old_string", ""), given.get("new_string", given.get("content", ""))
    lines = str(old).splitlines(), str(new).splitlines()
    return "\n".join(difflib.unified_diff(*lines, name, name, lineterm=""))
