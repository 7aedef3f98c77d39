"""The stores without a server; integration/stores runs them against Go and real servers."""

import os
import pickle
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from celery_headroom import stores
from celery_headroom.stores import open_store

DATA = b"a header"
KEY = sha256(DATA).hexdigest()


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path.as_uri())


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_life_only_grows(store, tmp_path):
    store.put(KEY, DATA, 4e9)
    inode = (tmp_path / KEY / "until-004000000000").stat().st_ino
    store.put(KEY, DATA, 5e9 + 0.1)
    store.renew(KEY, 1)
    store.put(KEY, DATA, -1)
    assert [(path.name, path.stat().st_ino) for path in (tmp_path / KEY).iterdir()] == [("until-005000000001", inode)]
    store.renew(KEY, float("inf"))
    assert os.listdir(tmp_path / KEY) == ["until-253402300799"]
    assert os.listdir(tmp_path) == [KEY]


def test_racing_writers_and_readers(store, tmp_path):
    def use(i):
        store.put(KEY, DATA, 4e9 + i * 37 % 200)
        return store.get(KEY, len(DATA))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(use, range(200))) == {DATA}
    assert max(os.listdir(tmp_path / KEY)) == "until-004000000199"


def test_a_short_file_is_refused_and_then_replaced(store, tmp_path):
    store.put(KEY, DATA, 4e9)
    os.truncate(tmp_path / KEY / "until-004000000000", 2)
    with pytest.raises(stores.BlobSizeError, match="has 2 bytes"):
        store.get(KEY, len(DATA))
    store.put(KEY, DATA, time.time())
    assert store.get(KEY, len(DATA)) == DATA
    assert os.listdir(tmp_path / KEY) == ["until-004000000000"]


def test_modes_ignore_the_umask(tmp_path):
    previous = os.umask(0o077)
    try:
        open_store((tmp_path / "new").as_uri()).put(KEY, DATA, 1)
    finally:
        os.umask(previous)
    assert [path.stat().st_mode & 0o777 for path in sorted(tmp_path.rglob("*"))] == [0o770, 0o770, 0o640]


def test_a_missing_directory_is_not_a_missing_blob(store, tmp_path):
    with pytest.raises(stores.BlobMissingError, match=KEY):
        store.get(KEY, 1)
    with pytest.raises(stores.BlobMissingError):
        store.renew(KEY, 1)
    tmp_path.rmdir()
    with pytest.raises(stores.StoreUnreachableError, match="mounted"):
        store.get(KEY, 1)


@pytest.mark.parametrize("key", ["", "..", "../" + KEY, "/" + KEY[1:], KEY + "\n", KEY.upper(), KEY[:-1] + "\0", None])
def test_a_key_cannot_name_a_path(store, key):
    for call in (lambda: store.get(key, 1), lambda: store.put(key, DATA, 1), lambda: store.renew(key, 1)):
        with pytest.raises(stores.InvalidKeyError):
            call()


@pytest.mark.parametrize(
    "url",
    [
        "redis://:secret@127.0.0.1:{}",
        "sentinel://:secret@127.0.0.1:{}?master_name=m&sentinel_password=secret",
        "s3://bucket?region=r&endpoint_url=http://127.0.0.1:{}",
    ],
)
def test_a_server_that_is_down_is_unreachable(url, closed_port, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    store = open_store(url.format(closed_port))
    with pytest.raises(stores.StoreUnreachableError) as caught:
        store.get(KEY, 1)
    assert store.location in str(caught.value)
    assert "secret" not in f"{caught.value} {store!r}"
    assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args


def test_opening_imports_no_client_library():
    script = (
        "import sys; from celery_headroom.stores import open_store; open_store('redis://'); open_store('s3://b');"
        "assert not {'redis', 'boto3'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=os.path.dirname(os.path.dirname(__file__)))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(ImportError, match=r"celery-headroom\[s3\]"):
        open_store("s3://bucket")
