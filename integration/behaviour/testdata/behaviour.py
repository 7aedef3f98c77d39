import itertools
import os
import pickle
import time

from celery.backends.rpc import RPCBackend
from kombu import Exchange, Queue, binding
from kombu.common import Broadcast
from rigapp import app

app.conf.task_queue_max_priority = 9
app.conf.task_queues = [
    Queue("celery"),
    Queue("plugin", Exchange("plugin"), "plugin"),
    Queue("video", Exchange("media"), "media.video"),
    Queue("audit", [binding(Exchange("logs", "topic"), "orders.#")]),
    Queue("alerts", [binding(Exchange("logs", "topic"), "*.failed")]),
    Broadcast("everyone", queue=f"everyone-{os.getpid()}", alias="everyone"),
]

turns = itertools.count()
marks = []


def in_order(value):
    if isinstance(value, dict):
        return {key: in_order(value[key]) for key in sorted(value)}
    return [in_order(item) for item in value] if isinstance(value, list) else value


@app.task(name="show", bind=True)
def show(self, *names):
    return {name: ascii(in_order(getattr(self.request, name))) for name in names}


@app.task(name="unpickle", bind=True)
def unpickle(self, name):
    return ascii(pickle.loads(getattr(self.request, name)))


@app.task(name="size_after_retry", bind=True)
def size_after_retry(self, name):
    if not self.request.retries:
        raise self.retry(countdown=0)
    return len(getattr(self.request, name))


@app.task(name="turn")
def turn():
    return next(turns)


@app.task(name="now")
def now():
    return time.time()


@app.task(name="mark")
def mark(name):
    marks.append(name)


@app.task(name="count_marks")
def count_marks(name):
    return marks.count(name)


@app.task(name="total")
def total(numbers):
    return sum(numbers)


@app.task(name="reply_by_rpc", backend=RPCBackend(app))
def reply_by_rpc(value):
    return value
