"""Python Celery as a contender. It reads the job and prints the measurement of job.go."""

from __future__ import annotations

import json
import re
import sys
import time
from pathlib import Path
from typing import Callable

from celery import group, uuid
from kombu.serialization import dumps
from rigapp import app

job = json.loads(sys.argv[1])
text = ("lorem ipsum dolor sit amet, " * (job["Size"] // 28 + 1))[: job["Size"]]
add, echo = app.tasks["rig.add"], app.tasks["rig.echo"]
calls: list[float] = []


def each(call: Callable[[], object]) -> Callable[[int], None]:
    def run(n: int) -> None:
        calls.clear()
        for _ in range(n):
            start = time.perf_counter()
            call()
            calls.append(time.perf_counter() - start)

    return run


def build() -> None:
    message = app.amqp.as_task_v2(uuid(), echo.name, (text,), {})
    dumps(message.body, serializer=job["Serializer"])


def send_group(n: int) -> None:
    group(add.s(i, i).set(queue=job["Queue"]) for i in range(n)).apply_async()


def collect(n: int) -> None:
    values = app.GroupResult(uuid(), [app.AsyncResult(f"finished-{i}") for i in range(n)]).get()
    assert values[-1] == n - 1


def round_trip() -> None:
    assert add.delay(1, 2).get() == 3


run = {
    "python-send": each(lambda: echo.apply_async((text,), queue=job["Queue"])),
    "python-build": each(build),
    "python-group": send_group,
    "python-collect": collect,
    "python-round-trip": each(round_trip),
}[job["Contender"]]

run(job["Warmup"])
cpu, start = time.process_time(), time.perf_counter()
run(job["Tasks"])
measured = {"Tasks": job["Tasks"], "Seconds": time.perf_counter() - start, "CPUSeconds": time.process_time() - cpu}
measured["PeakBytes"] = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
if calls:
    calls.sort()
    measured.update(P50=calls[len(calls) // 2], P99=calls[len(calls) * 99 // 100])
print(json.dumps(measured))
