"""200 lanes of one-second steps on 1, 2 and 4 workers: `python -m benchmarks.temporal`.

Server, workers, model and client all share this machine. A run is timed as its user would time it,
from the start of `agentctl run` to its exit, and is the first that its workers see.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from itertools import product

import psutil

from benchmarks.harness import AGENTCTL, clean_env, scratch
from tests.support.cli import wait_until
from tests.support.model_server import ModelServer
from tests.support.temporal import DevServer

LANES, SLOTS = 200, 8
STEPS = {"agent": 'greeter:"Greet guest {lane}"', "bash": 'Bash:"sleep 1; echo {lane}"'}


@dataclass
class Trial:
    wall: float
    workflow: float
    server_cpu: float
    worker_cpu: float
    events: int
    size: int
    others: float
    """CPUs that other programs kept busy meanwhile."""


def answer_slowly(_):
    time.sleep(1)
    return "Welcome, and make yourself at home."


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def cpu_seconds_of_others():
    mine = {os.getpid(), *(each.pid for each in psutil.Process().children(recursive=True))}
    every = psutil.process_iter(["cpu_times"])
    times = (each.info["cpu_times"] for each in every if each.pid not in mine)
    return sum(sum(each[:4]) for each in times if each)


def start_workers(stack, count, flags, options):
    workers = []
    for _ in range(count):
        log = options["cwd"] / f"{uuid.uuid4().hex}.log"
        command = [*AGENTCTL, "worker", *flags, f"--slots={SLOTS}", "--allow=Bash"]
        worker = subprocess.Popen(command, stderr=stack.enter_context(log.open("w")), **options)
        stack.enter_context(worker)
        stack.callback(worker.terminate)
        workers.append((worker, log))
    for worker, log in workers:
        wait_until(lambda w=worker, log=log: w.poll() is not None or "ready" in log.read_text())
        assert worker.poll() is None, log.read_text()
    return [psutil.Process(worker.pid) for worker, _ in workers]


def trial(server, options, step, count):
    flags = ("--temporal", server.address, "--task-queue", uuid.uuid4().hex)
    flow = "[" + " || ".join(step.format(lane=lane) for lane in range(LANES)) + "]"
    servers = [each for each in psutil.Process().children() if "start-dev" in each.cmdline()]
    with ExitStack() as stack:
        workers = start_workers(stack, count, flags, options)
        others = cpu_seconds_of_others()
        server_cpu, worker_cpu = cpu_seconds(servers), cpu_seconds(workers)
        began = time.monotonic()
        command = [*AGENTCTL, "run", "-e", flow, "--json", *flags]
        ran = subprocess.run(command, capture_output=True, text=True, **options)
        wall = time.monotonic() - began
        spent = cpu_seconds(servers) - server_cpu, cpu_seconds(workers) - worker_cpu
        others = (cpu_seconds_of_others() - others) / wall
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)
    assert len(result["steps"]) == LANES, result
    described = server.tool("workflow", "describe", "-w", f"agentctl-{result['run']}", "-o", "json")
    info = json.loads(described.stdout)["workflowExecutionInfo"]
    opened, closed = (datetime.fromisoformat(info[key]) for key in ("startTime", "closeTime"))
    history = int(info["historyLength"]), int(info["historySizeBytes"])
    return Trial(wall, (closed - opened).total_seconds(), *spent, *history, others)


def show(best):
    print(f"{os.cpu_count()} CPUs. CPU time, history events and bytes are for one step.")
    print(
        "step workers wall s speed-up of ideal workflow s server ms worker ms events bytes others"
    )
    for (kind, count), it in best.items():
        speedup = best[kind, 1].wall / it.wall
        print(
            f"{kind:6}{count:6}{it.wall:7.2f}{speedup:9.2f}{speedup / count:9.0%}"
            f"{it.workflow:11.2f}{it.server_cpu / LANES * 1000:10.1f}"
            f"{it.worker_cpu / LANES * 1000:10.1f}"
            f"{it.events / LANES:7.1f}{it.size / LANES:6.0f}{it.others:7.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--rounds", type=int, default=3, help="The fastest of each kind is shown.")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        server = stack.enter_context(DevServer(folder))
        model = stack.enter_context(ModelServer(answer_slowly))
        agents = folder / "project" / "agents"
        agents.mkdir(parents=True)
        (agents / "greeter.md").write_text("---\ndescription: Greets\ntools: []\n---\nGreet.")
        env = clean_env(folder) | {"AGENTCTL_MODEL": "openai:scripted"}
        options = {"cwd": agents.parent, "env": env | model.env("openai")}
        best = {}
        for _, kind, count in product(range(arguments.rounds), arguments.steps, (1, 2, 4)):
            new = trial(server, options, STEPS[kind], count)
            print(kind, count, new, file=sys.stderr)
            best[kind, count] = min(new, best.get((kind, count), new), key=lambda it: it.wall)
    show(best)


if __name__ == "__main__":
    main()
