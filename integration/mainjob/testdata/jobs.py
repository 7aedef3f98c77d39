"""Tasks that report what they see, and tasks that publish."""

import datetime
import hashlib
import json
import pickle

from rigapp import app


class Context:
    """The class whose instances the tests pickle."""


def describe(value):
    """Return text that is equal only for equal values of equal types."""
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(describe(k) + ": " + describe(v) for k, v in value.items())) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(describe, value)) + "]"
    if type(value) is tuple:
        return "(" + ", ".join(map(describe, value)) + ")"
    if isinstance(value, datetime.datetime):
        return "datetime(" + value.isoformat() + ")"
    if isinstance(value, Context):
        return "Context(" + describe(vars(value)) + ")"
    if isinstance(value, (str, bytes)) and len(value) > 2000:
        data = value.encode() if isinstance(value, str) else value
        return f"{type(value).__name__}({len(data)}, {hashlib.sha256(data).hexdigest()})"
    return repr(value)


@app.task(name="jobs.arguments")
def arguments(*args, **kwargs):
    return describe(args) + " " + describe(kwargs)


@app.task(name="jobs.headers", bind=True)
def headers(self, names):
    return {name: describe(getattr(self.request, name)) for name in names}


@app.task(name="jobs.unpickle", bind=True)
def unpickle(self):
    data = self.request.context
    context = pickle.loads(data)
    return {"size": len(data), "class": type(context).__name__, "state": vars(context)}


@app.task(name="jobs.observe", bind=True)
def observe(self, *args, **kwargs):
    """Record the whole request under a key of its own, which ignore_result does not suppress."""
    request = self.request
    names = [name for name in dir(request) if not name.startswith("_") and not callable(getattr(request, name))]
    seen = {name: getattr(request, name) for name in names}
    for table in ("delivery_info", "properties"):
        seen.update((table + "." + key, value) for key, value in seen.pop(table).items())
    seen.update(args=args, kwargs=kwargs)
    seen = {name: describe(value).replace(request.id, "ID") for name, value in seen.items()}
    app.backend.client.set("seen-" + request.id, json.dumps(seen))


def count_run(task):
    app.backend.client.incr("runs-" + task.request.id)


@app.task(name="jobs.retry", bind=True)
def retry(self, *args, note=None, **options):
    count_run(self)
    if self.request.retries == 0:
        raise self.retry(countdown=0, **options)
    return describe(self.request.get("context"))


@app.task(name="jobs.autoretry", bind=True, autoretry_for=(OSError,), default_retry_delay=0)
def autoretry(self):
    count_run(self)
    raise OSError("try again")


@app.task(name="jobs.retry_with_headers", bind=True)
def retry_with_headers(self):
    count_run(self)
    raise self.retry(countdown=0, headers=self.request.headers)


@app.task(name="jobs.forward", bind=True)
def forward(self):
    count_run(self)
    return arguments.apply_async(headers=self.request.headers).id


@app.task(name="jobs.publish")
def publish():
    """Publish on the connection that a retry uses."""
    return arguments.apply_async(["child"]).id


@app.task(name="jobs.nothing")
def nothing(*args, **kwargs):
    pass
