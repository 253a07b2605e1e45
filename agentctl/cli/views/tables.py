"""Tables that fit a terminal, and lose nothing in a pipe."""

from collections.abc import Collection, Sequence

from agentctl.cli.output import console, one_line

_GAP = 2
_NARROWEST_LAST_COLUMN = 12


def show_table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    *,
    right: Collection[str] = (),
    optional: Sequence[str] = (),
) -> None:
    """On a narrow terminal the `optional` columns go first, in order; then the last one is cut."""
    from rich.cells import cell_len
    from rich.text import Text

    out = console()
    cells = [list(headings), *([one_line(cell, 2000) for cell in row] for row in rows)]
    widths = {name: max(cell_len(row[n]) for row in cells) for n, name in enumerate(headings)}
    for name in optional if out.is_terminal else ():
        *leading, last = widths.values()
        if sum(leading) + _GAP * len(leading) + min(last, _NARROWEST_LAST_COLUMN) > out.width:
            del widths[name]
    lines = []
    for row in cells:
        padded = []
        for name, cell in zip(headings, row, strict=True):
            if name in widths:
                padding = " " * (widths[name] - cell_len(cell))
                padded.append(padding + cell if name in right else cell + padding)
        lines.append((" " * _GAP).join(padded).rstrip())
    if not out.is_terminal:
        print("\n".join(lines), flush=True)
        return
    text = Text("\n".join(lines), no_wrap=True, overflow="ellipsis")
    text.stylize("bold", 0, len(lines[0]))
    out.print(text, no_wrap=True, overflow="ellipsis")
