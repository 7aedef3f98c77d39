"""Runs the plug-in's stores on commands from Go: one line of JSON in, one out."""

import functools
import json
import os
import sys
from hashlib import sha256

from celery_headroom.stores import open_store

opened = functools.lru_cache(maxsize=None)(open_store)


def memory(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))


def run(op, url, key="", text="", repeat=1, size=0, until=0):
    store = opened(url)
    if op == "location":
        return store.location
    if op == "put":
        return store.put(key, text.encode() * repeat, until)
    if op == "renew":
        return store.renew(key, until)
    if op == "get":
        data = store.get(key, size)
        assert type(data) is bytes
        return sha256(data).hexdigest()
    assert op == "fork"
    children = []
    for _ in range(2):
        children.append(os.fork())
        if not children[-1]:
            status = 1
            try:
                status = any(run("get", url, key, size=size) != key for _ in range(10))
            finally:
                os._exit(status)
    digests = {run("get", url, key, size=size) for _ in range(10)}
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]
    return " ".join(digests)


for line in sys.stdin:
    linux = sys.platform == "linux"
    before = memory("VmRSS") if linux else 0
    try:
        reply = {"Value": run(**json.loads(line))}
    except Exception as exc:
        reply = {"Error": f"{type(exc).__name__}: {exc}"}
    print(json.dumps({**reply, "PeakGrowth": memory("VmHWM") - before if linux else 0}), flush=True)
