"""What cannot be restored is a recorded failure, and what cannot be sent is refused."""

import json
import pickle
import socket
from hashlib import sha256

import pytest
from celery import Celery, Task, chain
from harness import BIG, MemoryStore, Site
from kombu.exceptions import OperationalError

import celery_headroom as headroom
from celery_headroom import blobs
from celery_headroom.guards import TEXT
from celery_headroom.version import JSON_HAS_ENVELOPES

KEY = sha256(BIG).hexdigest()


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
def pauses(monkeypatch):
    """Make the back-off's clock run on its sleeps alone."""
    pauses = []
    clock = type("Clock", (), {"sleep": pauses.append, "monotonic": lambda: sum(pauses)})
    monkeypatch.setattr(blobs, "time", clock)
    return pauses


def with_blob(**changes):
    return lambda pointer: json.dumps({**pointer, "blobs": [{**pointer["blobs"][0], **changes}]})


DAMAGE = {
    "missing": (with_blob(key="0" * 64), headroom.BlobMissingError),
    "corrupt": (with_blob(sha256="0" * 64), headroom.BlobCorruptError),
    "not text": (with_blob(encoding="text"), headroom.BlobCorruptError),
    "another size": (with_blob(size=5), headroom.BlobSizeError),
    "oversized": (with_blob(size=2**40), headroom.BlobSizeError),
    "escaping key": (with_blob(key="../outside"), headroom.InvalidKeyError),
    "pickled": (with_blob(encoding="pickle"), headroom.InvalidPointerError),
    "field of Celery's": (with_blob(name="callbacks"), headroom.InvalidPointerError),
    "version": (lambda pointer: json.dumps({**pointer, "v": 2}), headroom.UnknownFormatError),
    "not JSON": (lambda pointer: "{", headroom.InvalidPointerError),
    "too deep": (lambda pointer: "[" * 100_000, headroom.InvalidPointerError),
    "not a string": (lambda pointer: 5, headroom.InvalidPointerError),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_bad_pointer_is_a_recorded_failure(store, name):
    damage, error = DAMAGE[name]
    site, told = Site(store), []

    @site.app.task(shared=False)
    def errback(request, exc, traceback):
        told.append(type(exc))

    site.app.set_current()
    last = chain(site.watch.s().set(headers={"context": BIG}, link_error=[errback.s()]), site.watch.s()).apply_async()
    message = site.take()
    message.headers["headroom"] = damage(json.loads(message.headers["headroom"]))
    site.work(message)
    assert site.runs == []
    assert [type(result.result) for result in (last.parent, last)] == [error, error]
    assert told == [error]

    site.watch.apply_async(headers={"context": BIG})
    site.work()
    assert [run.context for run in site.runs] == [BIG]


def test_a_worker_without_the_store_says_so(store):
    sender = Site(store)
    result = sender.watch.apply_async(headers={"context": BIG})
    message, worker = sender.take(), Site()
    worker.work(message)
    assert isinstance(result.result, headroom.StoreNotConfiguredError)
    assert worker.runs == []


def test_a_pickle_stays_bytes(store):
    class Loud:
        def __reduce__(self):
            return pytest.fail, ("unpickled" * 30_000,)

    site, value = Site(store), pickle.dumps(Loud())
    site.watch.apply_async(kwargs={"retries": 1}, headers={"context": value})
    site.work()
    assert [run.context for run in site.runs] == [value, value]


def test_an_unreachable_store_is_tried_again(store, pauses):
    site = Site(store)
    result = site.watch.apply_async(headers={"context": BIG})
    store.faults = [headroom.StoreUnreachableError("down")] * 5
    site.work()
    assert (result.result, site.runs[0].retries) == ("ran", 0)
    assert len(pauses) == 5
    assert pauses == sorted(pauses)


def test_a_store_that_stays_unreachable_is_a_recorded_failure(store, pauses):
    site = Site(store, store_timeout=30)
    result = site.watch.apply_async(headers={"context": BIG})
    store.faults = [headroom.StoreUnreachableError("down")] * 1000
    site.work()
    assert isinstance(result.result, headroom.StoreUnreachableError)
    assert sum(pauses) == pytest.approx(30)
    assert site.runs == []
    with pytest.raises(headroom.StoreUnreachableError):
        site.watch.apply_async(headers={"context": BIG})
    assert site.take() is None


@pytest.mark.parametrize("trouble", ["down", "gone"])
def test_a_failed_renewal_is_logged_and_the_retry_runs(store, caplog, trouble):
    site = Site(store)

    @site.app.task(bind=True, shared=False)
    def once_more(task):
        if task.request.retries:
            return task.request.context == BIG
        store.blobs.clear() if trouble == "gone" else store.faults.append(headroom.StoreUnreachableError("down"))
        raise task.retry(countdown=0)

    result = once_more.apply_async(headers={"context": BIG})
    site.work()
    assert result.result is True
    assert f"could not renew blob {KEY}" in caplog.text


def test_hooks_of_a_failed_task_can_retry_it_and_forward_its_headers(store):
    site = Site(store)

    class Stubborn(Task):
        def on_failure(self, exc, task_id, args, kwargs, einfo):
            site.watch.apply_async(headers=self.request.headers)
            self.retry(countdown=0, throw=False)

    @site.app.task(base=Stubborn, bind=True, shared=False)
    def needs_context(task):
        return task.request.context == BIG

    result = needs_context.apply_async(headers={"context": BIG, "tenant": "acme"})
    store.faults = [headroom.StoreError("denied")]
    site.work()
    assert result.result is True
    assert [run.headers for run in site.runs] == [{"tenant": "acme"}]


def test_a_retry_that_cannot_be_sent_is_a_recorded_failure():
    site = Site(max_body_size=500_000)

    @site.app.task(bind=True, shared=False)
    def grows(task):
        raise task.retry(headers={"context": BIG * 3})

    result = grows.delay()
    site.work()
    assert isinstance(result.result, headroom.HeaderOverflowError)


@pytest.mark.parametrize(
    ("options", "headers", "error", "words"),
    [
        ({"pinned": ["route"]}, {"route": BIG}, headroom.HeaderOverflowError, "'route' \\(250891 bytes"),
        ({"pinned": ["route"]}, {"route": float("nan")}, headroom.UnsupportedValueError, "'route'"),
        ({"config": {"task_protocol": 1}}, {"context": BIG}, headroom.HeaderOverflowError, "'context'"),
        ({}, {"headers": BIG}, headroom.HeaderOverflowError, "'headers'"),
        ({"max_body_size": 100_000}, {"context": BIG}, headroom.HeaderOverflowError, "use a store"),
    ],
    ids=["pinned and large", "pinned NaN", "protocol 1", "request.headers itself", "body"],
)
def test_what_cannot_fit_is_not_sent(options, headers, error, words):
    site = Site(**options)
    with pytest.raises(error, match=words):
        site.watch.apply_async(headers=headers)
    assert site.take() is None


def test_a_broker_that_is_down_raises_what_it_does_without_the_plug_in():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        app = Celery(broker=f"amqp://127.0.0.1:{reserved.getsockname()[1]}", set_as_current=False)
        headroom.install(app)
        for retry in (False, True):
            with pytest.raises(OperationalError):
                app.send_task("any", headers={"context": BIG}, retry=retry, retry_policy={"max_retries": 1})


def test_a_dict_that_looks_like_an_envelope_is_refused_where_it_would_be_read_as_one():
    site, headers = Site(), {"context": {"__type__": "x", "__value__": "x" * 200_000}}
    with pytest.raises(headroom.UnsupportedValueError, match="__type__"):
        site.watch.apply_async(link=site.watch.s().set(headers=headers))
    if JSON_HAS_ENVELOPES:
        with pytest.raises(headroom.UnsupportedValueError, match="__type__"):
            site.watch.apply_async(headers=headers)
    assert site.take() is None


@pytest.mark.parametrize(
    ("stored", "later", "retries", "runs"), [(True, False, 0, 0), (False, True, 0, 1), (False, False, 1, 1)]
)
@pytest.mark.filterwarnings("ignore:Exception raised outside body")
def test_a_stock_worker_fails_visibly(store, stored, later, retries, runs):
    sender = Site(store if stored else None)
    sender.app.set_current()
    step = sender.watch.s(retries=retries).set(headers={"context": "x" * 250_000})
    result = (sender.watch.s() | step if later else step).apply_async()
    message, stock = sender.take(), Site(plugin=False)
    stock.work(message)
    assert result.state == "FAILURE"
    assert TEXT in str(result.result)
    assert len(stock.runs) == runs


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"store": "/var/lib/headroom"}, ValueError),
        ({"store": 5}, TypeError),
        ({"retention": 0}, ValueError),
        ({"retention": "7d"}, ValueError),
        ({"store_timeout": float("nan")}, ValueError),
    ],
    ids=str,
)
def test_install_names_a_bad_option(options, error):
    with pytest.raises(error, match=next(iter(options))):
        headroom.install(Celery(set_as_current=False), **options)
