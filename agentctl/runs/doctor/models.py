"""Model names that mean nothing."""

import re
from collections.abc import Iterator

from agentctl.catalog.agent_file import AgentFile
from agentctl.core.errors import InvalidInput
from agentctl.models.refs import TIERS
from agentctl.runs.choices import check_model_name
from agentctl.runs.doctor.findings import Finding
from agentctl.runs.doctor.library import Patient
from agentctl.runs.doctor.spelling import slip_for
from agentctl.runs.project import Project

_TIER_IN_ID = re.compile(r"(?<=claude-)(?:\d+-)*(?P<tier>[a-z]+)")


def check_model(project: Project, file: Patient, agent: AgentFile) -> Iterator[Finding]:
    model = agent.model
    if model is None or model in project.settings.aliases:
        return
    if meant := _meant(model):
        message = f"There is no model {model!r}. Did you mean {meant!r}?"
        # A list holds other choices too, and `opus4` or a full id may mean one version.
        is_certain = model.isalpha() and isinstance(agent.fields["model"], str)
        yield file.finding(
            "misspelt-model",
            message,
            "Correct the name.",
            key="model",
            word=model,
            error=True,
            new_fields={"model": meant} if is_certain else None,
        )
    # Claude Code takes names that agentctl does not, such as a cloud provider's ids.
    elif file.kind in ("permanent", "temp"):
        try:
            check_model_name(project, model)
        except InvalidInput as error:
            hint = error.hint or "Name another model."
            yield file.finding("unknown-model", error.message, hint, key="model", word=model)


def _meant(model: str) -> str | None:
    found = _TIER_IN_ID.search(model)
    start, end = found.span("tier") if found else (0, len(model))
    meant = slip_for(model[start:end], (*TIERS, "inherit"))
    if meant is None or meant == model[start:end].casefold():
        return None
    return model[:start] + meant + model[end:]
