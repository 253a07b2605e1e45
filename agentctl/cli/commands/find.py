"""`find`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from agentctl.cli import output
from agentctl.cli.shared import Json, Keywords, Limit, open_project
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import MB

_BATCH_BYTES = 5 * MB


def find(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[QUERY]", help="The job, in plain words.")
    ] = None,
    limit: Limit = 5,
    keywords: Keywords = False,
    batch: Annotated[
        Path | None,
        typer.Option("--batch", metavar="FILE", help="One query a line; - for standard input."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find agents by meaning.

    Example: agentctl find "my container image is too big"
    """
    # Starting BLAS's threads costs more CPU than all of the search's arithmetic.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    queries = _queries(" ".join(words or ()), batch)

    from agentctl.cli.views.found import found_json, show_batch, show_found
    from agentctl.cli.views.indexing import shown_finder

    with shown_finder(open_project(), keywords=keywords) as finder:
        results = finder.search(queries, limit)
    if as_json and batch:
        output.as_json_rows([found_json(each) for each in found] for found in results)
    elif as_json:
        output.as_json([found_json(each) for each in results[0]])
    elif batch:
        show_batch(queries, results)
    else:
        show_found(queries[0], results[0])


def _queries(query: str, batch: Path | None) -> list[str]:
    from agentctl.catalog.files import read_text

    if bool(query.strip()) == (batch is not None):
        raise InvalidInput(
            "Give a query or --batch FILE, not both." if batch else "The query is empty.",
            'Say what is to be done, as in: agentctl find "review a migration".',
        )
    if batch is None:
        return [query]
    if str(batch) != "-":
        text = read_text(batch, limit=_BATCH_BYTES)
    elif len(data := sys.stdin.buffer.read(_BATCH_BYTES + 1)) <= _BATCH_BYTES:
        text = data.decode("utf-8-sig", errors="replace")
    else:
        raise InvalidInput(f"The batch is past the limit of {_BATCH_BYTES // MB} MB.", "Split it.")
    # Not `splitlines`, which also breaks at characters that a query may hold.
    return [line.strip() for line in text.split("\n") if line.strip()]
