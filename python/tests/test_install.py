"""``install`` reaches its own app alone, whenever it is called."""

import pickle

import pytest
from celery import Celery
from celery.worker.control import Panel
from harness import BIG, MemoryStore, Site

import celery_headroom
from celery_headroom.settings import settings_of


def describe(app):
    return Panel.data["headroom"](type("State", (), {"app": app}))


def test_install_does_not_read_the_configuration():
    app = Celery(set_as_current=False)
    celery_headroom.install(app)
    assert not app.configured
    assert not app.finalized


def test_install_after_the_first_send_and_again():
    site, store = Site(plugin=False), MemoryStore()
    site.watch.delay()
    celery_headroom.install(site.app)
    celery_headroom.install(site.app, store)
    site.watch.apply_async(headers={"context": BIG})
    site.work()
    assert [run.get("context") for run in site.runs] == [None, BIG]
    assert store.calls == ["put", "get"]


def test_another_app_stays_stock():
    Site()
    stock = Site(plugin=False)
    with pytest.raises(AssertionError, match="frame_too_large"):
        stock.watch.apply_async(headers={"context": BIG})
    with pytest.raises(KeyError):
        describe(stock.app)


def test_a_spawned_process_gets_the_plug_in_with_the_app(tmp_path):
    app = Celery(set_as_current=False)
    celery_headroom.install(app, tmp_path, retention=5)
    copy = pickle.loads(pickle.dumps(app))
    assert settings_of(copy).retention == 5
    assert describe(copy)["store"] == tmp_path.as_uri()


def test_the_inspect_command_shows_no_password():
    app = Celery(set_as_current=False)
    celery_headroom.install(app, "redis://:secret@127.0.0.1:6379/3")
    answer = describe(app)
    assert answer.keys() == {"version", "formats", "store", "celery"}
    assert (answer["version"], answer["formats"]) == (celery_headroom.__version__, [1])
    assert "127.0.0.1" in answer["store"]
    assert "secret" not in repr((answer, settings_of(app)))
