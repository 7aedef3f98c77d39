"""Judges values sent from Go, and writes values for Go to read."""

import base64
import collections
import copy
import enum
import json
import pickle
import sys
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import msgpack
from celery.utils.saferepr import saferepr
from kombu import compression, serialization
from rigapp import app

Point = collections.namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = 1


class User:
    def __init__(self, name):
        self.name = name.title()

    class Role:
        pass


class Slotted:
    __slots__ = ("size",)

    def __init__(self, size):
        self.size = size


class Row(dict):
    pass


def bare(cls, **state):
    instance = cls.__new__(cls)
    vars(instance).update(state)
    return instance


def nested(depth):
    value = None
    for level in range(depth):
        value = {"a": value} if level % 2 else [value]
    return value


def in_amsterdam(fold, *fields):
    if sys.version_info >= (3, 9):
        from zoneinfo import ZoneInfo

        return datetime(*fields, fold=fold, tzinfo=ZoneInfo("Europe/Amsterdam"))
    import pytz

    return pytz.timezone("Europe/Amsterdam").localize(datetime(*fields), is_dst=not fold)


def evaluate(source):
    from dateutil import tz

    names = {"date": date, "time": time, "timedelta": timedelta, "Decimal": Decimal, "UUID": UUID, "tz": tz}
    return eval(source, {**globals(), **names, "utc": timezone.utc, "Timestamp": msgpack.Timestamp})


def exact(value):
    """Text that differs wherever a type or a value does. The order of a dict does not count."""
    if isinstance(value, dict):
        inside = sorted(exact(key) + ": " + exact(item) for key, item in value.items())
    elif isinstance(value, (list, tuple)):
        inside = [exact(item) for item in value]
    elif isinstance(value, (User, User.Role)):
        inside = [exact(vars(value))]
    else:
        inside = [repr(value)]
    return type(value).__qualname__ + "(" + ", ".join(inside) + ")"


def through(serializer, value):
    content_type, encoding, data = serialization.dumps(value, serializer)
    return serialization.loads(data, content_type, encoding, accept=[content_type])


@app.task(name="values.judge", bind=True)
def judge(self, value, python, serializer, arrives):
    """Compare value with what a Python caller's would have become, unless arrives says what to expect."""
    sent = evaluate(python)
    want = evaluate(arrives) if arrives else through(serializer, sent)
    faults = []
    if exact(value) != exact(want):
        faults.append(f"got {exact(value)[:500]}, want {exact(want)[:500]}")
    # A task must be able to pass on what it got.
    if exact(through(serializer, copy.deepcopy(value))) != exact(value):
        faults.append("it changed when it was sent on")
    shown = saferepr((sent,), 1024)
    if len(shown.encode()) < 1000 and " at 0x" not in shown and self.request.argsrepr != shown:
        faults.append(f"argsrepr is {self.request.argsrepr}, want {shown}")
    return faults


@app.task(name="values.kwargsrepr", bind=True)
def kwargsrepr(self, **kwargs):
    return [self.request.kwargsrepr, saferepr(dict(sorted(kwargs.items())), 1024)]


def write(source, form):
    value = evaluate(source)
    if form.startswith("pickle"):
        return pickle.dumps(value, int(form[-1]))
    if form in ("gzip", "zstd"):
        return compression.compress(value, form)[0]
    data = serialization.dumps(value, form)[2]
    return data.encode() if isinstance(data, str) else data


def write_all(requests):
    print(json.dumps([base64.b64encode(write(*request)).decode() for request in json.loads(requests)]))
