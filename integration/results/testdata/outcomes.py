"""Tasks that end in every way, once for each backend and result serializer.

One worker serves them all: "rpc.msgpack.fail" is fail on rpc:// in msgpack.
"""

import datetime
import decimal
import os
import threading
import time
import uuid

from celery.backends.redis import RedisBackend
from celery.backends.rpc import RPCBackend
from celery.exceptions import Ignore
from celery.utils.serialization import get_pickleable_exception
from rigapp import app


class QuotaError(Exception):
    pass


class LockedError(Exception):
    def __init__(self, name):
        super().__init__(name)
        self.lock = threading.Lock()


class MakesDirectory:
    """Python's pickle.loads would create the directory."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def same(self, value):
    return value


def sample(self, name):
    return {
        "floats": [float("nan"), float("inf"), float("-inf"), 2.0],
        "big": 2**70,
        "bytes": b"\xff\x00",
        "datetime": datetime.datetime(2027, 1, 2, 3, 4, 5, 6, datetime.timezone.utc),
        "decimal": decimal.Decimal("1.10"),
        "uuid": uuid.UUID(int=1),
        "object": threading.Lock(),
    }[name]


def text(self, size):
    return "x" * size


def fail(self, *earlier):
    raise QuotaError("over quota", 42)


def fail_locked(self):
    # Stores what a raise would. After a raise, the prefork pool writes its own
    # MaybeEncodingError over it, and Get would see either.
    error = get_pickleable_exception(LockedError("printer"))
    self.backend.mark_as_failure(self.request.id, error, request=self.request)
    raise Ignore


def trap(self, path):
    return MakesDirectory(path)


def progress(self, gate):
    """Report step n, and go on once the file gate/n exists."""
    for step in (1, 2):
        self.update_state(state="PROGRESS", meta={"step": step})
        while not os.path.exists(os.path.join(gate, str(step))):
            time.sleep(0.01)
    return "done"


def flaky(self):
    if not self.request.retries:
        raise self.retry(exc=QuotaError("try later"), countdown=0)
    # Celery could otherwise store the first attempt's RETRY over this one's SUCCESS.
    while isinstance(self.backend, RedisBackend) and self.backend.get_state(self.request.id) != "RETRY":
        time.sleep(0.01)
    return self.request.retries


for serializer in ("json", "msgpack", "pickle"):
    backends = {"rpc": RPCBackend(app, serializer=serializer)}
    if app.conf.result_backend.startswith("redis"):
        backends["redis"] = RedisBackend(app=app, url=app.conf.result_backend, serializer=serializer)
    for kind, backend in backends.items():
        for body in (same, sample, text, fail, fail_locked, trap, progress, flaky):
            app.task(body, name=f"{kind}.{serializer}.{body.__name__}", bind=True, backend=backend)

app.task(same, name="limited", bind=True, rate_limit="10/s")
