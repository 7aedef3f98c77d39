"""The queues of a worker that starts after the client has declared them."""

from kombu import Exchange, Queue
from rigapp import app

app.conf.task_queues = [
    Queue("celery", Exchange("celery"), "celery"),
    Queue("ranked", Exchange("ranked"), "ranked", max_priority=9),
    Queue("media", Exchange("assets", type="topic"), "media.#"),
]
