"""Tasks that record their calls. The worker must use the solo pool."""

import collections
import json
import zlib

from celery import current_task, signals
from celery.result import GroupResult
from rigapp import app

BLOCKED = "the worker waits for a task that has not run"

calls = collections.defaultdict(list)
started = 0


@signals.task_prerun.connect
def count(**_):
    global started
    started += 1


def join_finished(self, join=GroupResult.join_native, **options):
    """Record a join that could never end, which some canvases from Python lead to."""
    if not self.ready():
        calls[current_task.request.kwargs["run"]].append(BLOCKED)
        raise RuntimeError(BLOCKED)
    return join(self, **options)


GroupResult.join_native = join_finished


@app.task(name="flow.step")
def step(*args, run, label, fail=False):
    text = json.dumps(args, separators=(",", ":"))
    calls[run].append(label + text)
    if fail:
        raise ValueError(label)
    return f"{label}#{zlib.crc32(text.encode())}"


@app.task(name="flow.errback")
def errback(task_id, *, run, label):
    calls[run].append(label + "!")
    return label


@app.task(name="flow.inline_errback")
def inline_errback(request, exc, traceback, *, run, label):
    calls[run].append(label + "!")


@app.task(name="flow.settle", bind=True, max_retries=None)
def settle(self, seen=None, quiet=0):
    """Go to the back of the queue until nothing else runs, then return all calls."""
    quiet = quiet + 1 if seen == started - 1 else 0
    if quiet < 3:
        raise self.retry(args=(started, quiet), countdown=0)
    return calls


@app.task(name="flow.total")
def total(numbers):
    """Weigh each number by its place, so that the order shows."""
    return sum(place * number for place, number in enumerate(numbers))


@app.task(name="flow.request", bind=True)
def request(self, *args):
    r = self.request
    return {
        "args": args,
        "id": r.id,
        "root_id": r.root_id,
        "parent_id": r.parent_id,
        "group": r.group,
        "queue": r.delivery_info["routing_key"],
        "priority": r.delivery_info["priority"],
        "eta": r.eta,
        "expires": r.expires,
        "timelimit": r.timelimit,
        "shadow": r.shadow,
        "argsrepr": r.argsrepr,
        "content_type": r.properties["content_type"],
        "tenant": getattr(r, "tenant", None),
    }


@app.task(name="flow.routed", bind=True)
def routed(self, *args):
    return self.request.delivery_info["routing_key"]


@app.task(name="flow.header", bind=True)
def header(self, previous):
    """Take one argument, so that a worker publishes it as an errback."""
    value = self.request.context
    if isinstance(value, bytes):
        return f"{len(value)} bytes, crc {zlib.crc32(value)}"
    return repr(value)
