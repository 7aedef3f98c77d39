"""The Celery app of the rig's workers and scripts, built from Go's rig.App."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import sys
import time
from typing import Any

from celery import Celery, Task, signals

described = json.loads(os.environ["HEADROOM_RIG_APP"])

app = Celery("rig", broker=described["Broker"] or "memory://", backend=described["Backend"] or None)
app.conf.accept_content = ["json", "pickle", "msgpack"]
app.conf.update(described["Config"] or {})


@signals.worker_ready.connect
def announce_ready(**_: Any) -> None:
    print("rig: worker ready", file=sys.__stdout__, flush=True)


@app.task(name="rig.echo")
def echo(*args: Any, **kwargs: Any) -> dict[str, Any]:
    return {"args": args, "kwargs": kwargs}


@app.task(name="rig.add")
def add(x: Any, y: Any) -> Any:
    return x + y


@app.task(name="rig.fail")
def fail(*args: Any) -> None:
    raise ValueError(*args)


@app.task(name="rig.sleep")
def sleep(seconds: float) -> None:
    time.sleep(seconds)


@app.task(name="rig.header", bind=True)
def header(self: Task, name: str) -> dict[str, Any]:
    """Describe a header: bytes as they are, text as UTF-8, anything else by its repr."""
    value = getattr(self.request, name)
    data = value if isinstance(value, bytes) else (value if isinstance(value, str) else repr(value)).encode()
    return {"type": type(value).__name__, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


if described["Plugin"]:
    import celery_headroom

    celery_headroom.install(app, store=described["Store"] or None, **(described["PluginOptions"] or {}))

for module in described["Modules"] or []:
    importlib.import_module(module)
