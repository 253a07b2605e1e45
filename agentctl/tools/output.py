"""Keeps a tool's output to a size that a model can use. Every cut is marked."""

from collections.abc import Callable, Iterable

OUTPUT_CHARACTERS = 50_000
LINE_CHARACTERS = 2_000


def page(lines: Iterable[str], limit: int, how_to_go_on: Callable[[int], str]) -> str:
    """At most `limit` lines. `how_to_go_on` is given the number of lines that were kept."""
    kept: list[str] = []
    size = 0
    for line in lines:
        if len(line) > LINE_CHARACTERS:
            line = f"{line[:LINE_CHARACTERS]} [line cut at {LINE_CHARACTERS:,} characters]"
        size += len(line) + 1
        if len(kept) == limit or size > OUTPUT_CHARACTERS:
            kept.append(f"[Output cut. {how_to_go_on(len(kept))}]")
            break
        kept.append(line)
    return "\n".join(kept)


def shortened(text: str, limit: int = OUTPUT_CHARACTERS) -> str:
    """The start and the end, since a command's verdict comes last."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters cut]\n{text[-half:]}"


def lines_of(text: str) -> list[str]:
    """Unlike `splitlines`, numbers lines as an editor does: a form feed starts none."""
    return text.removesuffix("\n").split("\n") if text else []
