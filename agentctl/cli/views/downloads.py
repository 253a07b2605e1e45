"""A progress bar for the embedded model's one download."""

from collections.abc import Iterable
from contextlib import ExitStack

from agentctl.cli import output
from agentctl.cli.views.bar import Bar
from agentctl.models.pool import fetch_model
from agentctl.runs.choices import JUDGES_ONLY, Choices


def fetch_models(refs: Iterable[str]) -> None:
    with ExitStack() as stack:
        bar = Bar(stack)
        for ref in dict.fromkeys(refs):
            fetch_model(ref, bar.update)


def fetch_chosen(choices: Choices) -> None:
    """Who runs remote steps expects no download, so it is explained before it begins."""
    if any(each.embedded and each.reason.startswith(JUDGES_ONLY) for each in choices.values()):
        output.warn(
            "A guard needs a model here to judge a remote answer. That is the embedded one, "
            "which is downloaded at its first use; --model names another."
        )
    fetch_models(choice.ref for choice in choices.values())
