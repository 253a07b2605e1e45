import asyncio
import inspect
import threading

import pytest

from agentctl import workflow_context


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs each test of this folder in a workflow of its own, and an async one in an event loop."""
    test = pyfuncitem.obj
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    with workflow_context():
        if inspect.iscoroutinefunction(test):
            asyncio.run(asyncio.wait_for(test(**arguments), 120))
        else:
            test(**arguments)
    return True


@pytest.fixture
def model(cli, server, monkeypatch):
    """This process in the `cli` fixture's workspace, with the loopback server as its model."""
    monkeypatch.chdir(cli.root)
    for name, value in cli.env.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture
def hanging(model):
    """The model answers a prompt of `hang` only when the test is over."""
    release = threading.Event()
    model.respond = lambda seen: (seen.prompt == "hang" and release.wait(), "ok")[1]
    yield model
    release.set()
