"""Carries the current workflow into other threads."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context, copy_context
from typing import TypeVar

from agentctl.runtime.workflow import current_workflow, opened_workflow

T = TypeVar("T")


def carried_context() -> Context:
    """An implicit workflow is its thread's, so it has to be named before it can travel."""
    context = copy_context()
    context.run(opened_workflow.set, current_workflow())
    return context


def in_own_thread(work: Callable[[], T]) -> "Future[T]":
    """Never a pool's: work that waits for tools would starve the tools of threads."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    context = carried_context()

    def run() -> None:
        try:
            future.set_result(context.run(work))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="agentctl", daemon=True).start()
    return future
