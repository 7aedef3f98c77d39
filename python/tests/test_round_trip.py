"""A task sees the same header wherever it travelled, however often it is published."""

import math
import random
import time
from datetime import date, datetime, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from celery import Task, chain, chord, group, signals
from harness import BIG, MemoryStore, Site

from celery_headroom.guards import STAND_IN, TEXT
from celery_headroom.version import JSON_HAS_ENVELOPES, REQUEST_HAS_STAMPS

DAY = 24 * 3600


@pytest.fixture(params=["body", "store", "redis", "redis and store"])
def site(request):
    return Site(
        MemoryStore() if "store" in request.param else None, frame_max=None if "redis" in request.param else 131072
    )


@pytest.mark.parametrize("serializer", ["json", "pickle", "msgpack"])
@pytest.mark.parametrize(
    "value",
    [BIG, b"a" * 250_000, "汉" * 80_000, {"rows": [[1, 2.0, None, "x" * 100, b"\xff"]] * 2000}],
    ids=["bytes", "text-like bytes", "text", "nested"],
)
def test_a_large_header_survives_retries(site, serializer, value):
    headers = {"context": value, "tenant": "acme"}
    result = site.watch.apply_async(kwargs={"retries": 3}, headers=headers, serializer=serializer)
    site.work()
    assert result.result == "ran"
    assert [run.retries for run in site.runs] == [0, 1, 2, 3]
    for run in site.runs:
        assert run.context == value
        assert run.headers == headers
        assert (run.task, run.shadow, run.callbacks) == ("watch", None, None)
        assert run.delivery_info["routing_key"] == "celery"
        assert TEXT not in repr({**vars(run), "context": None, "headers": None})


@pytest.mark.parametrize(
    "value",
    [-(2**31), -(2**40), 2**70, math.inf, UUID(int=5), date(2027, 1, 2), Decimal("1E+30"), {"k" * 300: 1}],
    ids=repr,
)
def test_a_value_that_no_table_carries_moves(value):
    store = MemoryStore()
    site = Site(store)
    site.watch.apply_async(kwargs={"retries": 1}, headers={"odd": value})
    site.work()
    assert [run.odd for run in site.runs] == [value, value]
    assert "odd" not in site.delivered[0].headers
    assert store.calls == []


@pytest.mark.parametrize("value", ["x" * 200_000, b"\xff"], ids=["large", "small"])
def test_a_header_as_deep_as_go_sends(site, value):
    for _ in range(198):
        value = {"k": value}
    site.watch.apply_async(kwargs={"retries": 1}, headers={"context": value})
    site.work()
    assert [run.context == value for run in site.runs] == [True, True]


def test_a_retry_keeps_its_expiry(site):
    expires = datetime(2090, 1, 1, tzinfo=timezone.utc)
    site.watch.apply_async(kwargs={"retries": 1}, headers={"context": BIG}, expires=expires)
    site.work()
    assert [(run.context, run.expires) for run in site.runs] == [(BIG, expires.isoformat())] * 2


def test_a_retry_keeps_bytes_that_are_also_text():
    site = Site()
    site.watch.apply_async(kwargs={"retries": 1})
    message = site.take()
    message.headers["token"] = b"abc"  # As Go writes it: py-amqp itself would turn it into text.
    site.work(message)
    assert [run.token for run in site.runs] == [b"abc", b"abc"]


def test_a_message_that_fits_is_what_celery_sends():
    def send(site):
        when = datetime(2030, 1, 1, tzinfo=timezone.utc)
        link = site.watch.s().set(task_id="b", headers={"x": 1})
        headers = {"tenant": "acme", "raw": b"\xff", "since": when, "baggage": "x" * 50_000}
        site.watch.apply_async([1], task_id="a", headers=headers, link=link, reply_to="r")
        message = site.take()
        return message.headers, message.body

    assert send(Site(MemoryStore())) == send(Site(plugin=False))


def test_only_the_largest_headers_move():
    site = Site(pinned="route")
    headers = {"a": "a" * 50_000, "b": "b" * 40_000, "c": "c" * 30_000, "route": "r" * 60_000}
    site.watch.apply_async(headers=headers)
    site.work()
    assert headers.keys() & site.delivered[0].headers.keys() == {"c", "route"}
    assert site.runs[0].headers == headers


@pytest.mark.parametrize("frame_max", [4096, 8192, 131072])
@pytest.mark.parametrize("seed", range(8))
def test_random_headers_fit_and_return(frame_max, seed):
    rng = random.Random(seed)
    site = Site(MemoryStore() if seed % 2 else None, frame_max=frame_max, store_threshold=rng.choice([0, 5000]))
    makers = [lambda n: "x" * n, lambda n: "é" * n, lambda n: b"\xff" * (n + 1), lambda n: [n] * (n // 5)]
    headers = {
        f"h{i}": rng.choice(makers)(rng.choice([0, 100, 3000, 5000, 40_000])) for i in range(rng.choice([3, 30, 100]))
    }
    if not JSON_HAS_ENVELOPES:
        site.app.conf.task_serializer = "pickle"  # A later step with small bytes needs it, plug-in or not.
    step = site.watch.s(retries=1).set(headers=headers)
    site.watch.apply_async(["汉" * 2000], {"retries": 1}, headers=headers, link=step)
    site.work()
    assert [run.headers == headers for run in site.runs] == [True] * 4


@pytest.mark.parametrize("name", ["headroom", "headers", "baggage", "", "汉" * 100])
@pytest.mark.parametrize("stored", [False, True])
def test_no_header_name_is_refused(stored, name):
    site = Site(MemoryStore() if stored else None)
    for value in ({"k": "small"}, {"k": "x" * 200_000}):
        site.runs.clear()
        site.watch.apply_async(kwargs={"retries": 1}, headers={name: value, "context": BIG})
        site.work()
        assert [run.context for run in site.runs] == [BIG, BIG]
        for run in site.runs:
            assert run.headers["k"] == value["k"] if name == "headers" else run.get(name) == value


@pytest.mark.parametrize("stored", [False, True])
def test_tracing_handlers_see_and_add_large_headers(stored):
    baggage, seen = "k=" + "v" * 200_000, []

    def inject(headers, **_):
        headers["baggage"] = baggage

    def extract(task, **_):
        seen.append(task.request.baggage)

    signals.before_task_publish.connect(inject)
    signals.task_prerun.connect(extract)
    try:
        site = Site(MemoryStore() if stored else None)
        site.watch.apply_async(kwargs={"retries": 1}, headers={"context": BIG})
        site.work()
    finally:
        signals.before_task_publish.disconnect(inject)
        signals.task_prerun.disconnect(extract)
    assert seen == [baggage, baggage]


def test_base_classes_autoretry_and_replace(site):
    seen = []

    class Base(Task):
        def before_start(self, task_id, args, kwargs):
            seen.append(self.request.context)

        def __call__(self, *args, **kwargs):
            seen.append(self.request.context)
            return self.run(*args, **kwargs)

    @site.app.task(base=Base, bind=True, shared=False, autoretry_for=(OSError,), default_retry_delay=0)
    def flaky(task):
        if not task.request.retries:
            raise OSError
        raise task.replace(site.watch.s().set(headers=task.request.headers))

    result = flaky.apply_async(headers={"context": BIG})
    site.work()
    assert result.result == "ran"
    assert [*seen, site.runs[0].context] == [BIG] * 5


CANVASES = {
    "chain": (lambda plain, big: chain(plain(), big(), plain(), big()), 2),
    "link": (lambda plain, big: plain().set(link=big()), 1),
    "group in a chain": (lambda plain, big: chain(plain(), group(big(), big())), 2),
    "chord body": (lambda plain, big: chord([plain(), plain()], big()), 1),
    "nested": (lambda plain, big: chain(plain(), chord([chain(plain(), big()), big()], big()), big()), 4),
    "linked group": (lambda plain, big: plain().set(link=group(plain(), plain()).set(headers={"context": BIG})), 2),
    "linked chain": (lambda plain, big: plain().set(link=chain(plain(), plain()).set(headers={"context": BIG})), 1),
}


@pytest.mark.parametrize("name", CANVASES)
def test_later_steps_get_their_headers(site, name):
    build, expected = CANVASES[name]
    site.app.set_current()
    build(site.watch.s, lambda: site.watch.s(retries=1).set(headers={"context": BIG})).apply_async()
    site.work()
    assert sum(run.get("context") == BIG for run in site.runs if not run.retries) == expected
    assert all(run.context == BIG for run in site.runs if run.retries)
    assert {site.app.AsyncResult(run.id).state for run in site.runs} == {"SUCCESS"}


@pytest.mark.parametrize("stored", [False, True])
def test_a_chord_body_that_waits_in_chord_unlock(tmp_path, stored):
    site = Site(MemoryStore() if stored else None, backend=tmp_path.as_uri())
    site.app.set_current()
    result = chord([site.watch.s(), site.watch.s()], site.watch.s().set(headers={"context": BIG})).delay()
    site.work()
    assert "celery.chord_unlock" in [message.headers["task"] for message in site.delivered]
    assert (result.result, site.runs[-1].context) == ("ran", BIG)


def test_the_callers_headers_and_signatures_are_untouched(site):
    headers = {"context": BIG}
    step = site.watch.s().set(headers=headers)
    site.watch.apply_async(headers=headers, link=step)
    assert headers == {"context": BIG}
    assert step.options == {"headers": {"context": BIG}}


@pytest.mark.skipif(not REQUEST_HAS_STAMPS, reason="Celery 5.2 has no stamps")
def test_a_users_stamps_stay():
    site = Site()
    signature = site.watch.s(retries=1).set(headers={"context": BIG})
    signature.stamp(batch="nightly")
    signature.delay()
    site.work()
    assert [(run.stamps, run.stamped_headers) for run in site.runs] == [({"batch": "nightly"}, ["batch"])] * 2


def test_a_users_shadow_stays():
    site = Site(MemoryStore())
    step = site.watch.s().set(headers={"context": BIG}, shadow="second")
    site.watch.apply_async(headers={"context": BIG}, shadow="first", link=step)
    site.work()
    assert [message.headers["task"] for message in site.delivered] == [STAND_IN, STAND_IN]
    assert [run.shadow for run in site.runs] == ["first", "second"]


def test_a_retry_renews_blobs_and_uploads_none():
    store = MemoryStore()
    site = Site(store, retention=DAY)

    @site.app.task(bind=True, shared=False)
    def later(task):
        raise task.retry(countdown=10 * DAY)

    later.apply_async(headers={"context": BIG}, link=site.watch.s().set(headers={"context": BIG[1:]}))
    site.work(limit=1)
    assert store.calls == ["put", "put", "get", "renew", "renew"]
    assert list(store.until.values()) == [pytest.approx(time.time() + 11 * DAY, abs=600)] * 2


def test_a_blob_outlives_the_waits_before_its_step():
    store = MemoryStore()
    site = Site(store, retention=DAY)
    site.app.set_current()
    wait = lambda: site.watch.s().set(countdown=DAY)  # noqa: E731
    chain(wait(), wait(), group(wait(), wait().set(headers={"context": BIG}))).apply_async()
    assert list(store.until.values()) == [pytest.approx(time.time() + 4 * DAY, abs=600)]


def test_a_retry_sends_headers_the_way_that_they_came():
    store = MemoryStore()
    sender = Site(store, store_threshold=200_000)
    sender.watch.apply_async(kwargs={"retries": 1}, headers={"stored": BIG, "embedded": "x" * 150_000})
    message = sender.take()
    for threshold in (0, math.inf):
        store.calls.clear()
        worker = Site(store, store_threshold=threshold)
        worker.work(message)
        assert store.calls == ["get", "renew", "get"]
        assert [(run.stored, len(run.embedded)) for run in worker.runs] == [(BIG, 150_000)] * 2


def test_a_retry_whose_body_would_be_too_large_uses_the_store():
    sender = Site()
    sender.watch.apply_async(kwargs={"retries": 1}, headers={"context": BIG}, serializer="pickle")
    message, store = sender.take(), MemoryStore()
    worker = Site(store, max_body_size=len(BIG) + 10_000)
    worker.work(message)
    assert [run.context for run in worker.runs] == [BIG, BIG]
    assert store.calls == ["put", "get"]


def test_bytes_in_a_json_body_take_no_more_than_their_base64():
    site = Site(max_body_size=350_000)
    site.watch.apply_async(kwargs={"retries": 1}, headers={"context": bytes(250_000)})
    site.work()
    assert [run.context for run in site.runs] == [bytes(250_000)] * 2


def test_compression_and_sent_events_still_work():
    site = Site(config={"task_send_sent_event": True})
    site.watch.apply_async(headers={"context": "x" * 250_000}, compression="zlib")
    site.work()
    assert site.delivered[0].headers["compression"] == "application/x-gzip"
    assert site.runs[0].context == "x" * 250_000
