"""Refuses, before anything runs, what would only go wrong later."""

from agentctl.flow.plan import Plan
from agentctl.runs.choices import Choices, agents_with_our_tools
from agentctl.runs.equipment import Equipment
from agentctl.runs.limits import RunLimits
from agentctl.runs.options import Options, existing_dirs
from agentctl.runs.project import Project
from agentctl.runs.temp_files import wanted_names
from agentctl.tools.rules import parse_rules


def check_ready(project: Project, plan: Plan, choices: Choices, options: Options) -> None:
    settings = project.settings
    wanted_names(options.promote, plan)
    RunLimits(options.limits, project).check(plan, choices)
    existing_dirs(settings.add_dirs)
    allow = [*parse_rules(settings.allow), *options.allow]
    workbench = Equipment(project, allow, (), lambda _: None).workbench
    for agent in agents_with_our_tools(plan, choices):
        workbench.missing_tools(agent)  # Reads the servers' settings, and so finds a broken file.
