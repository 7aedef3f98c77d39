"""Tasks that show what reached the worker, and one that misbehaves."""

import pickle

from rigapp import app


@app.task(name="probe.repr")
def show(*args, **kwargs):
    return repr((args, sorted(kwargs.items())))


@app.task(name="probe.context", bind=True)
def context(self):
    return len(pickle.loads(self.request.context)["documents"])


@app.task(name="probe.options", bind=True)
def options(self):
    request = self.request
    return [
        request.id,
        request.eta,
        request.expires,
        request.timelimit,
        request.shadow,
        request.delivery_info["priority"],
    ]


@app.task(name="probe.escapes")
def escapes(fail):
    text = "\x1b[2J\x9b31m\x07\u202e"
    if fail:
        raise ValueError(text)
    return text
