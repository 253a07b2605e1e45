"""What `find` reports."""

from collections.abc import Sequence
from typing import Any

from agentctl.cli import output
from agentctl.cli.views.tables import show_table
from agentctl.runs.search.finder import Found


def found_json(found: Found) -> dict[str, Any]:
    return {
        "name": found.agent.name,
        "id": found.agent.id,
        "score": round(found.score, 4),
        "description": found.agent.description,
        "weak": found.weak,
    }


def show_found(query: str, matches: Sequence[Found]) -> None:
    if matches:
        show_table(("AGENT", "SCORE", "DESCRIPTION"), [_row(found) for found in matches])
    if all(found.weak for found in matches):
        foreign = any(letter.isalpha() and not letter.isascii() for letter in query)
        output.explain(
            f"No agent fits{' well' if matches else ''}. "
            f"Try {'it in English' if foreign else 'other words'}, "
            "or make one with `agentctl create`."
        )


def show_batch(queries: Sequence[str], results: Sequence[Sequence[Found]]) -> None:
    for query, matches in zip(queries, results, strict=True):
        output.result(f"> {output.one_line(query, mark='…')}")
        show_found(query, matches)
        output.result("")


def _row(found: Found) -> tuple[str, str, str]:
    agent = found.agent
    score = f"{found.score:.2f}{' weak' if found.weak else ''}"
    return agent.id if agent.kind == "plugin" else agent.name, score, agent.description
