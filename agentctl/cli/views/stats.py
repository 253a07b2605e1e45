"""What `stats` reports of agentctl's own calls."""

import math
from collections.abc import Sequence
from typing import Any

from agentctl.cli import output
from agentctl.cli.views.figures import amount, duration, money
from agentctl.cli.views.signals import legend, signal_columns, tally_json
from agentctl.cli.views.tables import show_table
from agentctl.core.agent import NAMESPACE
from agentctl.core.cases import Cases
from agentctl.runs.clock import local_time
from agentctl.runs.evidence.trends import PERIODS, Trends
from agentctl.runs.stats import AgentStats

_BARS = "·▁▂▃▄▅▆▇█"


def stats_json(row: AgentStats, trends: Trends) -> dict[str, Any]:
    trend = trends.of(row.id, row.kind)
    return {
        "id": row.id,
        "kind": row.kind,
        **tally_json(row.tally),
        "medianSeconds": row.median_seconds,
        "p95Seconds": row.p95_seconds,
        "trend": [period.total for period in trend],
        "trendFailed": [period.bad for period in trend],
        "trendDays": trends.days,
    }


def show_stats(stats: Sequence[AgentStats], trends: Trends) -> None:
    tallies = [row.tally for row in stats]
    columns = {
        "AGENT": ["$" * (row.kind == "temp") + row.id.removeprefix(NAMESPACE) for row in stats],
        "CALLS": [f"{tally.calls:,}" for tally in tallies],
        **signal_columns(tallies),
        "TOKENS": [amount(tally.input_tokens + tally.output_tokens) for tally in tallies],
        "COST": [money(tally.cost) if tally.calls else "" for tally in tallies],
        "MEDIAN": [duration(row.median_seconds) for row in stats],
        "P95": [duration(row.p95_seconds) for row in stats],
        "LAST USED": [local_time(tally.last)[:10] if tally.last else "never" for tally in tallies],
        "TREND": [sparkline(trends.of(row.id, row.kind)) for row in stats],
    }
    headings = list(columns)
    show_table(
        headings,
        list(zip(*columns.values(), strict=True)),
        right=headings[1:-2],
        optional=("P95", "TOKENS", "LAST USED", "MEDIAN", "CALLS", "COST"),
    )
    if output.console().is_terminal:
        span = f"the last {PERIODS * trends.days} days"
        output.explain(f"{legend(headings)} TREND: calls over {span}.")


def sparkline(trend: Sequence[Cases]) -> str:
    most = max(period.total for period in trend) or 1
    return "".join(_BARS[math.ceil(period.total / most * (len(_BARS) - 1))] for period in trend)
