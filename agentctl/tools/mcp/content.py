"""A server's result as text, which is all that a tool can give a model here."""

import json

from mcp import types


def text_of(result: types.CallToolResult) -> str:
    parts = list(map(_block_text, result.content))
    # The protocol asks a server to repeat structured content as text, but not all do.
    structured = result.structured_content
    if structured is not None and not any(_repeats(part, structured) for part in parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(parts) or "[No output.]"


def _repeats(text: str, structured: object) -> bool:
    if structured == {"result": text}:
        return True
    try:
        parsed = json.loads(text)
    except ValueError:
        return False
    return structured in (parsed, {"result": parsed})


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[Resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource():
            return f"[Left out: the binary resource {block.resource.uri}]"
        case types.ResourceLink():
            return f"[Link to the resource {block.name}: {block.uri}]"
        case _:
            return f"[Left out: {block.type} of type {block.mime_type}]"
