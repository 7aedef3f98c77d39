"""A stock worker. Celery reads CELERY_BROKER_URL and CELERY_RESULT_BACKEND itself."""

import pickle

from celery import Celery, Task

app = Celery("tasks")


@app.task(name="reports.render", bind=True)
def render(self: Task, report_id: int) -> str:
    session = pickle.loads(self.request.context)
    return f"report {report_id} for user {session['user']}, with {len(session['history'])} characters of history"
