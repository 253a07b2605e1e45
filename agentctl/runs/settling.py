"""What becomes of a completed run's temp agents: some are promoted, and the rest cleaned up."""

from collections.abc import Callable

from agentctl.runs.agent_files import Stored
from agentctl.runs.cleanup import Cleaned, clean_after_run
from agentctl.runs.run import Run
from agentctl.runs.temp_files import temp_agents_of, wanted_names


def settle(run: Run, promote: Callable[[list[Stored]], list[Stored]]) -> Cleaned:
    """`promote` gives those that were wanted. They stay, even if their promotion failed."""
    agents = temp_agents_of(run.project, run.record, run.plan)
    wanted = promote(agents)
    if run.options.keep_temp:
        return Cleaned()
    return clean_after_run(run.project, run.record.id, [a for a in agents if a not in wanted])


def named_by_flag(run: Run, agents: list[Stored]) -> list[Stored]:
    """Those that `--promote` asks for."""
    names = wanted_names(run.options.promote, run.plan)
    return [agent for agent in agents if agent.name in names]
