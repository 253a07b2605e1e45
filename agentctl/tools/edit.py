import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from agentctl.core.model import ToolResult
from agentctl.core.text import counted
from agentctl.tools.call import Call
from agentctl.tools.changes import change_file, line_ending
from agentctl.tools.tool import Arguments, Tool, ToolError


class Replacement(Arguments):
    old_string: Annotated[str, Meta(description="The exact text, without Read's line numbers.")]
    new_string: Annotated[str, Meta(description="What takes its place.")]
    replace_all: Annotated[bool, Meta(description="Replace every occurrence.")] = False


class EditArguments(Replacement, kw_only=True):
    file_path: Annotated[str, Meta(description="Absolute, or relative to the workspace.")]


class MultiEditArguments(Arguments):
    file_path: str
    edits: Annotated[list[Replacement], Meta(min_length=1)]


async def edit(arguments: EditArguments | MultiEditArguments, call: Call) -> ToolResult:
    name = arguments.file_path
    edits = arguments.edits if isinstance(arguments, MultiEditArguments) else [arguments]

    def revise(_: Path, before: bytes | None) -> tuple[bytes, str]:
        if before is None and edits[0].old_string:
            raise ToolError(f"{name} does not exist. Write creates a file.")
        content, total = before or b"", 0
        for number, replacement in enumerate(edits, 1):
            try:
                content, count = _replace(content, replacement)
            except ToolError as error:
                which = f" (edit {number})" if len(edits) > 1 else ""
                raise ToolError(f"{name} was not changed{which}: {error}") from error
            total += count
        return content, f"Edited {name} ({counted(total, 'replacement')})."

    return await change_file("Edit", name, revise, call)


def _replace(content: bytes, replacement: Replacement) -> tuple[bytes, int]:
    """On bytes, so that all else in the file stays as it is, whatever its encoding."""
    old, new = (
        text.encode().replace(b"\r\n", b"\n").split(b"\n")
        for text in (replacement.old_string, replacement.new_string)
    )
    if old == new:
        raise ToolError("old_string and new_string are the same.")
    if content and not replacement.old_string:
        raise ToolError("old_string is empty.")
    pieces = re.split(rb"\r?\n".join(map(re.escape, old)), content)
    count = len(pieces) - 1
    if count == 0:
        raise ToolError("old_string is not in it. Read the file again; white space must match.")
    if count > 1 and not replacement.replace_all:
        raise ToolError(
            f"old_string occurs {count} times. Add the lines around it, or set replace_all."
        )
    return line_ending(content).join(new).join(pieces), count


EDIT = Tool(
    "Edit",
    "Replace text in a file. old_string must occur exactly once, unless replace_all is set.",
    EditArguments,
    edit,
)
MULTI_EDIT = Tool("MultiEdit", "Several edits of one file: all or none.", MultiEditArguments, edit)
