"""What `recommend` and `can` report."""

from collections.abc import Sequence

from agentctl.cli import output
from agentctl.cli.views.indexing import shown_finder
from agentctl.cli.views.tables import show_table
from agentctl.core.wording import AUTO
from agentctl.runs.project import Project
from agentctl.runs.search.matching import Capability, Team


def show_team(team: Team) -> None:
    rows = [
        (
            member["agent"].name,
            f"{member['relevance_score']:.2f}",
            member["confidence"],
            "; ".join(member["parts"]) or "(also near)",
        )
        for member in team.members
    ]
    show_table(("AGENT", "SCORE", "CONFIDENCE", "FOR"), rows, right=("SCORE",))


def show_capability(answer: Capability, tasks: Sequence[str]) -> None:
    supported = answer["supported_tasks"]
    for task in tasks:
        output.result(f"{'yes' if task in supported else 'no ':3}  {output.one_line(task)}")
    output.explain(
        f"{answer['agent']} is made for {len(supported)} of {len(tasks)}, "
        "by its description and what it has handled."
    )


def index_for_auto(project: Project) -> None:
    """Before the run, so that a missing model costs no step and the wait is explained."""
    with shown_finder(project, project.catalog().lasting()) as finder:
        finder.search([AUTO], 1)
