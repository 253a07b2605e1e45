"""A real `temporal server start-dev` on loopback, and workers for it."""

import os
import shutil
import socket
import subprocess
import uuid

import pytest

from tests.support.cli import wait_until
from tests.support.paths import CHECKOUT

PROGRAM = shutil.which("temporal", path=f"{CHECKOUT}/.cache/temporal/bin:{os.environ['PATH']}")
ABSENT = "the `temporal` program is not installed (conda-forge: temporalio-cli)"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class DevServer:
    """With `durable`, it keeps its state in a file and can be started again."""

    def __init__(self, folder, *, durable=False):
        if PROGRAM is None:
            pytest.skip(ABSENT)
        self._folder, self._port, self._durable = folder, free_port(), durable
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command = ["server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={self._port}"]
        command += [f"--db-filename={self._folder / 'temporal.db'}"] * self._durable
        with (self._folder / "server.log").open("a") as log:
            self._process = subprocess.Popen(
                [PROGRAM, *command], env={"HOME": str(self._folder)}, stdout=log, stderr=log
            )
        wait_until(self._is_up, "the Temporal server")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def tool(self, *args):
        """Temporal's own command, against this server."""
        command = [PROGRAM, *args, "--address", self.address]
        return subprocess.run(
            command, env={"HOME": str(self._folder)}, capture_output=True, text=True
        )

    def _is_up(self):
        assert self._process.poll() is None, (self._folder / "server.log").read_text()
        return self.tool("operator", "namespace", "describe", "-n", "default").returncode == 0


class Cluster:
    """One test's share of a server: a task queue of its own, and a folder for its workers."""

    def __init__(self, server, cli):
        self.server, self.queue, self._cli = server, f"q{uuid.uuid4().hex[:8]}", cli
        self.flags = ("--temporal", server.address, "--task-queue", self.queue)
        self.folder = cli.root.parent / "worker"
        self.folder.mkdir(exist_ok=True)

    def worker(self, *flags, **options):
        """A later --task-queue overrules the test's own."""
        process = self._cli.start("worker", *self.flags, *flags, **{"cwd": self.folder, **options})
        wait_until(lambda: not process.alive or "Worker ready" in process.said, "the worker")
        assert process.alive, process.said
        return process

    def run(self, flow, *flags, **options):
        return self._cli("run", "-e", flow, *self.flags, *flags, **options)


@pytest.fixture(scope="session")
def temporal_server(tmp_path_factory):
    with DevServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def cluster(temporal_server, cli):
    return Cluster(temporal_server, cli)
