"""A broker and a worker inside the test process, around Celery's real strategy and tracer."""

from collections import defaultdict
from types import SimpleNamespace

import amqp
from celery import Celery
from celery.app.trace import build_tracer
from celery.concurrency.solo import TaskPool
from celery.worker import state
from kombu.serialization import prepare_accept_content
from kombu.transport import memory

import celery_headroom
from celery_headroom.stores import BlobMissingError

BIG = bytes(range(256)) * 980


class FramedChannel(memory.Channel):
    """Sends headers through py-amqp's writer and reader, and refuses a frame that is too large."""

    def basic_publish(self, message, exchange, routing_key, **kwargs):
        properties = {key: value for key, value in message["properties"].items() if key != "delivery_info"}
        frame = amqp.Message(
            application_headers=message["headers"],
            content_type=message["content-type"],
            content_encoding=message["content-encoding"],
            **properties,
        )._serialize_properties()
        assert 12 + len(frame) <= self.connection.frame_max - 8, "frame_too_large"
        read = amqp.Message()
        read._load_properties(amqp.spec.Basic.CLASS_ID, frame, 0)
        message["headers"] = read.properties["application_headers"]
        return super().basic_publish(message, exchange, routing_key, **kwargs)


class MemoryStore:
    """A user's own store. ``faults`` holds what its next calls raise."""

    location = "memory://"

    def __init__(self):
        self.blobs, self.until, self.calls, self.faults = {}, {}, [], []

    def _call(self, name):
        self.calls.append(name)
        if self.faults:
            raise self.faults.pop(0)

    def get(self, key, size):
        self._call("get")
        if key not in self.blobs:
            raise BlobMissingError(key)
        return self.blobs[key]

    def put(self, key, data, until):
        self._call("put")
        self.blobs[key], self.until[key] = data, until

    def renew(self, key, until):
        self._call("renew")
        if key not in self.blobs:
            raise BlobMissingError(key)
        self.until[key] = until


class Site:
    """An app with its queue and worker. A ``frame_max`` of None is a broker like Redis."""

    def __init__(self, store=None, *, frame_max=131072, plugin=True, backend="cache+memory://", config=None, **options):
        class Transport(memory.Transport):
            if frame_max:
                Channel, driver_type = FramedChannel, "amqp"

        Transport.frame_max = frame_max
        self.app = Celery(backend=backend, set_as_current=False)
        self.app.conf.update(broker_transport=Transport, accept_content=["json", "pickle", "msgpack"], **config or {})
        if plugin:
            celery_headroom.install(self.app, store, **options)
        self.channel = self.app.connection_for_read().channel()
        self.channel.queue_purge("celery")
        #: The request of each run of a task body, and the messages that the worker took.
        self.runs, self.delivered = [], []

        @self.app.task(name="watch", bind=True, shared=False, max_retries=None)
        def watch(task, *args, retries=0):
            self.runs.append(task.request)
            if task.request.retries < retries:
                raise task.retry(countdown=0)
            return "ran"

        self.watch = watch

    def take(self):
        message = self.channel.basic_get("celery", no_ack=True)
        if message:
            message.accept = prepare_accept_content(self.app.conf.accept_content)
        return message

    def work(self, first=None, limit=100):
        """Run ``first`` and the queued messages, with no regard to their ETA."""
        strategies = self._start()
        for _ in range(limit):
            message, first = first or self.take(), None
            if message is None:
                return
            self.delivered.append(message)
            strategies[message.headers["task"]](message, None, lambda *_: None, lambda *_: None, [])

    def _start(self):
        self.app.set_current()
        pool = TaskPool(app=self.app)

        def run(request):
            request.execute_using_pool(pool)
            state.task_ready(request)

        consumer = SimpleNamespace(
            hostname="worker@test",
            connection_errors=(),
            event_dispatcher=None,
            disable_rate_limits=True,
            task_buckets=defaultdict(type(None)),
            timer=SimpleNamespace(call_at=lambda _when, function, args, priority: function(*args)),
            qos=SimpleNamespace(increment_eventually=lambda: None),
            controller=SimpleNamespace(state=state),
            pool=pool,
            on_task_request=run,
            apply_eta_task=run,
            _limit_task=None,
            _limit_post_eta=None,
            strategies={},
        )
        for name, task in self.app.tasks.items():
            consumer.strategies[name] = task.start_strategy(self.app, consumer)
            task.__trace__ = build_tracer(name, task, app=self.app)
        return consumer.strategies
