"""Tasks that write down each run of their bodies, in a Redis list named by the task id."""

import gc
import hashlib
import json
import pickle
import re
from pathlib import Path

from celery import Task, signals
from rigapp import app

# In a pool, Celery may store RETRY after the next attempt's SUCCESS, and the task then looks unfinished.
type(app.backend).mark_as_retry = lambda *args, **kwargs: None


def digest(value):
    if isinstance(value, str):
        hashed = hashlib.sha256()
        for start in range(0, len(value), 1 << 20):  # No copy of the whole, which would count as memory.
            hashed.update(value[start : start + (1 << 20)].encode())
        return "str:" + hashed.hexdigest()
    return "bytes:" + hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else repr(value)


def note(task_id, value):
    app.backend.client.rpush("runs:" + task_id, digest(value))


@app.task(name="watch", bind=True)
def watch(self, *_, retries=0):
    note(self.request.id, self.request.get("context"))
    if self.request.retries < retries:
        raise self.retry(countdown=0)


@app.task(name="unpickle", bind=True)
def unpickle(self):
    note(self.request.id, pickle.loads(self.request.context)["text"])


@app.task(name="forward", bind=True)
def forward(self):
    watch.apply_async(headers=self.request.headers, task_id=self.request.id + "-child")


@app.task(name="autoretry", bind=True, autoretry_for=(OSError,), default_retry_delay=0, acks_late=True)
def autoretry(self):
    note(self.request.id, self.request.context)
    if self.request.retries < 2:
        raise OSError("once more")


class Custom(Task):
    """Calls none of the methods that it overrides."""

    def before_start(self, task_id, args, kwargs):
        note(task_id, self.request.context)

    def __call__(self, *args, **kwargs):
        note(self.request.id, self.request.context)
        return self.run(*args, **kwargs)


@app.task(name="custom", base=Custom)
def custom():
    pass


@app.task(name="replaced", bind=True)
def replaced(self):
    raise self.replace(watch.s(retries=1).set(headers=self.request.headers))


@app.task(name="traced", bind=True)
def traced(self):
    if not self.request.retries:
        raise self.retry(countdown=0)


@signals.task_prerun.connect
def extract_baggage(task_id, task, **_):
    """Read a header when and how OpenTelemetry's Celery instrumentation does."""
    if task.name == "traced":
        note(task_id, getattr(task.request, "baggage", None))


@app.task(name="describe", bind=True)
def describe(self):
    request = self.request
    if not request.retries:
        raise self.retry(countdown=0)
    seen = {name: request.get(name) for name in ("task", "shadow", "callbacks", "tenant")}
    seen.update(headers=sorted(request.headers), stamps=request.get("stamps") or None)
    return json.dumps({**seen, "routing_key": request.delivery_info["routing_key"]}, sort_keys=True)


@app.task(name="errback")
def errback(request, exc, traceback):
    note(request.id + "-errback", type(exc).__name__)


@app.task(name="use_store")
def use_store(url):
    import celery_headroom

    celery_headroom.install(app, store=url)


@app.task(name="take_peak")
def take_peak():
    """Return the peak of resident memory since the last call, and the present amount."""
    gc.collect()
    status = Path("/proc/self/status").read_text()
    Path("/proc/self/clear_refs").write_text("5")
    return [int(re.search(name + r":\s*(\d+)", status).group(1)) * 1024 for name in ("VmHWM", "VmRSS")]
