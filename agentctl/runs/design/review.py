"""What stands between a model's flow and a file: `check`, and signs that it is no design."""

import re
from dataclasses import dataclass, field

from rapidfuzz import fuzz

from agentctl.flow import plan
from agentctl.flow.diagnostics import Diagnostic
from agentctl.flow.forms import FlowText
from agentctl.flow.plan import Plan
from agentctl.runs.flows import CREATE_MISSING, compile_in
from agentctl.runs.project import Project

_STRING = re.compile(r':"((?:[^"\\\n]|\\.)+)"')
_BINDING = re.compile(r'["\]]:(\w+)')
_PLACEHOLDERS = ("prompt", "command", "question")
_ALIKE = 85
_FEWEST_NAMES = 3
_MOST_FED_BACK = 12


@dataclass
class Review:
    source: FlowText
    plan: Plan | None = None
    """None unless the flow can be written."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    objection: str | None = None
    """A fault that `check` does not see."""
    parameters: dict[str, str | None] = field(default_factory=dict)
    """With their defaults."""
    call: str | None = None
    """Of a sub-flow, the step that calls it."""

    @property
    def summary(self) -> str:
        worst = sorted(self.diagnostics, key=lambda found: found.severity != "error")
        more = f" (and {len(worst) - 1} more)" if len(worst) > 1 else ""
        return self.objection or f"line {worst[0].line}: {worst[0].message}{more}"

    @property
    def feedback(self) -> str:
        worst = sorted(self.diagnostics, key=lambda found: found.severity != "error")
        return self.objection or "\n".join(map(_for_model, worst[:_MOST_FED_BACK]))


def review_flow(project: Project, source: FlowText, lesson: str) -> Review:
    """`lesson` is all that taught the model the language, with the examples that it may copy."""
    compiled = compile_in(project, source, unsaved=source)
    review = Review(source, diagnostics=compiled.diagnostics)
    if compiled.plan:
        review.objection = _no_design(compiled.plan, lesson)
        review.plan = None if review.objection else compiled.plan
        review.parameters = {name: each.default for name, each in compiled.parameters.items()}
    return review


def review_pattern(project: Project, source: FlowText, lesson: str) -> Review:
    """A flow can be sound by itself and still not be one that another can call."""
    review = review_flow(project, source, lesson)
    if review.plan is None:
        return review
    if not review.parameters:
        objection = "the sub-flow has no {{PARAMETER}}, so a caller can give it nothing"
        return Review(source, objection=objection)
    arguments = "".join(f', {name}="..."' for name in review.parameters)
    review.call = f'flow("{source.file.rpartition("/")[2]}"{arguments}):result'
    caller = compile_in(project, FlowText("<caller>", review.call), unsaved=source)
    return review if caller.plan else Review(source, diagnostics=caller.diagnostics)


def _no_design(flow: Plan, lesson: str) -> str | None:
    nodes = list(plan.walk(flow.body))
    prompts = [plan.spell(node.prompt) for node in nodes if isinstance(node, plan.CallAgent)]
    commands = [plan.spell(node.command) for node in nodes if isinstance(node, plan.RunCommand)]
    texts = [text.strip(" .…<>").casefold() for text in (*prompts, *commands)]
    says_something = any(text and text not in _PLACEHOLDERS for text in texts)
    if not says_something and not any(isinstance(node, plan.SubFlow) for node in nodes):
        return "no step says what is to be done"
    examples = _STRING.findall(lesson)
    copied = sum(any(fuzz.ratio(each, shown) >= _ALIKE for shown in examples) for each in prompts)
    # A small model rewords the example's prompts, and keeps its variables.
    names = {node.var for node in nodes if node.var}
    kept = len(names.intersection(_BINDING.findall(lesson)))
    if (copied and copied * 2 >= len(prompts)) or kept >= max(_FEWEST_NAMES, len(names) * 0.75):
        return "the flow copies the example that teaches the language, and ignores the request"
    return None


def _for_model(found: Diagnostic) -> str:
    hint = (found.hint or "").replace(CREATE_MISSING, "Or define it: $name := {...}.")
    return f"{found}\n    {found.source.strip()[:300]}\n    {hint}".rstrip()
