"""Holds the plug-in to docs/spill-vectors.json, as budget/vectors_test.go holds the Go side."""

import json
import random
import re
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

import pytest

import celery_headroom
from celery_headroom import guards, pointer, table, values
from celery_headroom.budget import Budget, Moves
from celery_headroom.settings import Settings

VECTORS = json.loads((Path(__file__).parents[2] / "docs" / "spill-vectors.json").read_text("utf-8"))


def cases(section):
    return pytest.mark.parametrize("case", VECTORS[section], ids=lambda case: case.get("name"))


def expand(value):
    """Return the value that the vectors' notation stands for."""
    if isinstance(value, list):
        return [expand(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$repeat" in value:
        return expand(value["$repeat"][0]) * value["$repeat"][1]
    if "$float" in value:
        return float(value["$float"])
    if value.get("__type__") == "base64":
        return b64decode(value["__value__"])
    return {key: expand(item) for key, item in value.items()}


def read(text, stop_link, store):
    def fetch(blob):
        if blob.key not in store:
            raise celery_headroom.BlobMissingError(blob.key)
        return store[blob.key]

    return pointer.unpack(pointer.parse(text), guards.split_stop_link([stop_link])[1], fetch)[0]


def test_version():
    assert VECTORS["version"] == pointer.VERSION


@cases("limits")
def test_limits(case):
    assert table.limit_for(case["frame_max"]) == case["limit"]


@cases("guards")
def test_guards(case, monkeypatch):
    monkeypatch.setattr(guards, "REQUEST_HAS_STAMPS", not case["celery52"])
    embed = guards.retry_guard({}, case, "json")
    assert json.loads(values.dumps(embed)) == case["embed"]
    guards.remove_retry_guard(embed)
    assert not any(embed.values())


@cases("write")
def test_write(case):
    stored, inline = expand(case["stored"]), expand(case["inline"])
    budget = Budget(Settings(None, 0, 0, 1, frozenset(), 1, 1), "json", 131072)
    headers, stop_link = budget.disguise(case["task"], case.get("shadow"), Moves(stored=stored, inline=inline))
    assert (headers, stop_link) == (case["table"], case["stop_link"])
    assert table.entries_size(headers) <= pointer.size_bound(case["task"], stored, inline)
    assert read(headers["headroom"], stop_link, budget.uploads) == {**stored, **inline}


@cases("read")
def test_read(case):
    stop_link = {**guards.stop_link(), "kwargs": {"data": case.get("data", "")}}
    store = {key: b64decode(data) for key, data in case.get("store", {}).items()}
    if "error" not in case:
        assert read(case["pointer"], stop_link, store) == expand(case["headers"])
        return
    with pytest.raises(getattr(celery_headroom, case["error"])):
        read(case["pointer"], stop_link, store)


def test_a_mutated_message_raises_only_the_plug_ins_errors():
    rng = random.Random(1)
    pieces = ["null", "true", "-1", "1e999", "[]", "{}", '""', '"json"', '"\\ud800"', '{"__type__":[],"__value__":0}']

    def mutate(text):
        tokens = re.findall(r'"[^"]*"|\w+|.', text)
        tokens[rng.randrange(len(tokens))] = rng.choice(pieces)
        return "".join(tokens)

    refused = 0
    for _ in range(3000):
        data = mutate('{"a":{"__type__":"uuid","__value__":{"hex":"' + "0" * 32 + '"}},"b":[1]}').encode()
        blob = pointer.Blob(None, "json", None, len(data), sha256(data).hexdigest())
        text = pointer.Pointer("task", True, [blob]).dumps()
        try:
            read(mutate(text) if rng.random() < 0.5 else text, guards.stop_link(data), {})
        except celery_headroom.HeadroomError:
            refused += 1
    assert 1500 < refused < 3000
