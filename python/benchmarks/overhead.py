"""What the plug-in costs a task that spills nothing: python benchmarks/overhead.py

A stock app and one with the plug-in take turns in one process, and their CPU times are
compared round by round. Both use py-amqp's own channel and encoder over a socket that
discards what it is given, and the task is empty and stores no result. Whatever a real
broker, pool or task adds makes the plug-in's share smaller.
"""

from __future__ import annotations

import argparse
import gc
import statistics
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

import amqp
import celery
import celery.signals
from amqp.method_framing import frame_writer
from celery.app.trace import setup_worker_optimizations
from celery.concurrency.solo import TaskPool
from celery.worker import state
from celery.worker.consumer import Consumer
from kombu.transport import pyamqp

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import celery_headroom

Step = Callable[[], Any]

TRACING = {"traceparent": "00-" + "a" * 32 + "-" + "b" * 16 + "-01", "baggage": "tenant=acme", "sent_at": 1.5}
CASES: dict[str, dict[str, Any]] = {
    "no headers": {"args": [1]},
    "tracing headers": {"args": [1], "headers": TRACING},
    "20 KB of headers": {"args": ["x" * 2000], "headers": {**TRACING, "context": "x" * 20_000}},
}


class Channel(pyamqp.Channel):
    def open(self) -> None:
        self.is_open = True

    def queue_declare(self, queue: str = "", *_: Any, **__: Any) -> tuple[str, int, int]:
        return queue, 0, 0

    def _ignore(self, *_: Any, **__: Any) -> None:
        pass

    exchange_declare = queue_bind = close = _ignore

    def _basic_publish(self, message: Any, *args: Any, **kwargs: Any) -> Any:
        Wire.last = message
        return super()._basic_publish(message, *args, **kwargs)

    basic_publish = _basic_publish


class Wire(pyamqp.Connection):
    Channel = Channel
    last: Any = None

    def connect(self, callback: Any = None) -> None:
        self._transport = SimpleNamespace(connected=True, write=len, close=int, having_timeout=nullcontext)
        self.frame_writer = frame_writer(self, self._transport)

    def drain_events(self, timeout: Any = None) -> None:
        pass

    def close(self, *_: Any, **__: Any) -> None:
        pass


class Transport(pyamqp.Transport):
    Connection = Wire


def empty(argument: Any) -> None:
    pass


def make_task(plugin: bool) -> Any:
    app = celery.Celery(set_as_current=False)
    app.conf.update(broker_transport=Transport, task_ignore_result=True)
    if plugin:
        celery_headroom.install(app)
    # A plain __trace__ spares the stock task the plug-in's property on Celery's base class.
    base = type("Base", (app.Task,), {} if plugin else {"__trace__": None})
    return app.task(name="empty", base=base, shared=False, lazy=False)(empty)


def sending(task: Any, options: dict[str, Any]) -> Step:
    return lambda: task.apply_async(**options)


def running(task: Any, options: dict[str, Any]) -> Step:
    """Return what a solo worker does from a message's header frame to its acknowledgement."""
    app = task.app
    task.apply_async(**options)
    frame, body = Wire.last._serialize_properties(), Wire.last.body
    channel = app.connection_for_read().channel()
    pool = TaskPool(app=app)

    def run(request: Any) -> None:
        request.execute_using_pool(pool)

    controller = SimpleNamespace(state=state, use_eventloop=False)
    timer = SimpleNamespace(call_at=None)
    consumer = Consumer(run, app=app, pool=pool, hostname="bench", timer=timer, controller=controller)
    consumer.call_soon = lambda acknowledge, *args: acknowledge(*args)
    consumer.update_strategies()
    receive = consumer.create_task_handler()

    def step() -> None:
        message = amqp.Message(body)
        message._load_properties(amqp.spec.Basic.CLASS_ID, frame, 0)
        message.delivery_info = {"delivery_tag": 1, "exchange": "", "routing_key": "celery"}
        receive(channel.message_to_python(message))

    setup_worker_optimizations(app)
    done = state.total_count["empty"]
    step()
    assert state.total_count["empty"] == done + 1, "the task did not run"
    return step


def seconds_per_step(app: Any, step: Step, steps: int) -> float:
    setup_worker_optimizations(app)
    start = time.process_time()
    for _ in range(steps):
        step()
    return (time.process_time() - start) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--handler", action="store_true", help="connect an empty before_task_publish handler")
    arguments = parser.parse_args()
    rounds = arguments.rounds
    if arguments.handler:
        celery.signals.before_task_publish.connect(lambda **_: None, weak=False)
    tasks = make_task(plugin=False), make_task(plugin=True)
    gc.freeze()
    print(f"Celery {celery.__version__}, Python {sys.version.split()[0]}; medians of {rounds} rounds")
    print(f"{'':28}{'stock µs':>10}{'plug-in µs':>12}{'cost':>8}")
    for work in (sending, running):
        for case, options in CASES.items():
            steps = [work(task, options) for task in tasks]
            times: list[list[float]] = [[], []]
            for turn in range(rounds):
                for side in (turn % 2, 1 - turn % 2):
                    times[side].append(seconds_per_step(tasks[side].app, steps[side], 25))
            cost = statistics.median(plugged / stock for stock, plugged in zip(*times)) - 1
            stock, plugged = (1e6 * statistics.median(side) for side in times)
            print(f"{work.__name__ + ', ' + case:28}{stock:10.1f}{plugged:12.1f}{cost:8.1%}")


if __name__ == "__main__":
    main()
