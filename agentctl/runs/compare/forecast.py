"""What a person should know before a comparison calls anything."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agentctl.core.agent import AgentSpec
from agentctl.core.settings import Limits
from agentctl.core.tool_names import CLAUDE_CODE_ONLY, TOOL_NAMES
from agentctl.models.prices import find_tariff
from agentctl.models.refs import demo_name, is_claude_code
from agentctl.runs.asking import reading_tools
from agentctl.runs.compare import judging
from agentctl.runs.compare.comparison import Comparison
from agentctl.runs.limits import RunLimits
from agentctl.runs.project import Project
from agentctl.runtime.policy import Policy
from agentctl.tools.grants import EVERY_TOOL, grant_for, parse_entry

_CHARACTERS_A_TOKEN = 4
_VERDICT_TOKENS = 60
_PLACEHOLDER = re.compile(r"<secret:[^<>\s]+>")


@dataclass(frozen=True)
class Forecast:
    replays: int
    verdicts: int
    """At most: a failed or identical pair of answers needs none."""
    recorded: int
    cost: float | None
    unpriced: list[str]

    @property
    def calls(self) -> int:
        return self.replays + self.verdicts


def check_budget(project: Project, comparison: Comparison, flags: Limits) -> None:
    limits = RunLimits(flags, project)
    limits.check_budget(Policy(limits.of_run), (choice.ref for choice in comparison.choices))
    for _, side in (gap for case in comparison.cases for gap in comparison.gaps(case)):
        limits.check_budget(Policy(limits.of_agent(side.agent)), [side.model])


def forecast(project: Project, comparison: Comparison) -> Forecast:
    """Takes each answer to need the tokens of the recorded call."""
    replays, verdicts = [], []
    for case in comparison.cases:
        prompt, used, gaps = case.source.prompt, case.source.usage, comparison.gaps(case)
        for _, side in gaps:
            sent = max(used.input_tokens, _tokens(side.agent.prompt + prompt))
            replays.append((side.model, sent, used.output_tokens))
        if comparison.judge and not case.is_same:
            sent = _tokens(judging.JUDGE.prompt + prompt + 2 * case.source.answer)
            verdicts += [(comparison.judge.ref, sent, _VERDICT_TOKENS)] * 2
    tariffs = {
        ref: None if is_claude_code(ref) else find_tariff(ref, project.settings, project.model_env)
        for ref in dict.fromkeys(ref for ref, *_ in replays + verdicts)
    }
    unpriced = [ref for ref, tariff in tariffs.items() if tariff is None]
    cost = sum(t.most(sent, got) for ref, sent, got in replays + verdicts if (t := tariffs[ref]))
    recorded = 2 * len(comparison.cases) - len(replays)
    return Forecast(len(replays), len(verdicts), recorded, None if unpriced else cost, unpriced)


def caveats(comparison: Comparison) -> Iterator[str]:
    record, (baseline, candidate) = comparison.record, comparison.both
    if record.current is None:
        own = baseline if comparison.sides.difference == "agent" else candidate
        yield f"{record.name} has no file now, so {own.version.label} stands for it."
    if comparison.sides.difference != "model" and baseline.model != candidate.model:
        yield "The sides are on different models, as their definitions ask."
    replayed = {n: side for case in comparison.cases for n, side in comparison.gaps(case)}
    withheld = {tool: None for side in replayed.values() for tool in _withheld(side.agent)}
    if withheld and any(choice.offers_tools for choice in comparison.models.values()):
        yield (
            f"A replay can only read, while a run may also use {', '.join(withheld)}: "
            "where a task needs those, this is not like for like."
        )
    if count := sum(bool(_PLACEHOLDER.search(case.source.prompt)) for case in comparison.cases):
        yield (
            f"Secrets stood in {count} of the prompts. "
            "Their placeholders are sent, never their values."
        )
    for ref in comparison.models:
        if demo := demo_name(ref):
            yield f"{demo} is a small demo model: it makes mistakes and is offered no tools."
    if comparison.judge and (demo := demo_name(comparison.judge.ref)):
        yield f"{demo} is a small demo model and cannot judge: its verdicts mean nothing."


def _withheld(agent: AgentSpec) -> list[str]:
    named = [parse_entry(entry).tool for entry in agent.tools or ()]
    every = agent.tools is None or EVERY_TOOL in named
    kept = {parse_entry(entry).tool for entry in reading_tools(agent)}
    tools = TOOL_NAMES if every else named
    known = (*TOOL_NAMES, *CLAUDE_CODE_ONLY)
    real = (tool for tool in tools if tool in known or tool.startswith("mcp__"))
    return [tool for tool in real if tool not in kept and grant_for(agent, tool)]


def _tokens(text: str) -> int:
    return len(text) // _CHARACTERS_A_TOKEN
