"""A worker with the plug-in, whose task still has its header after a retry."""

import os

from celery import Celery, Task

import celery_headroom

app = Celery("tasks")
celery_headroom.install(app, store=os.environ["HEADROOM_STORE"])


@app.task(name="models.score", bind=True)
def score(self: Task, part: int) -> str:
    if self.request.retries == 0:
        raise self.retry(countdown=0.2)
    return f"part {part}: {len(self.request.model)} bytes after a retry"
