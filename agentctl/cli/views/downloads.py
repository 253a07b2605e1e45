"""A progress bar for the embedded model's one download."""

from collections.abc import Iterable
from contextlib import ExitStack

from agentctl.cli.views.bar import Bar
from agentctl.models.pool import fetch_model


def fetch_models(refs: Iterable[str]) -> None:
    with ExitStack() as stack:
        bar = Bar(stack)
        for ref in dict.fromkeys(refs):
            fetch_model(ref, bar.update)
