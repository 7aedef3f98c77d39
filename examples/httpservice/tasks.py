"""The worker behind the service. The fields of the Go struct are the task's keyword arguments."""

from celery import Celery

app = Celery("tasks")


@app.task(name="reports.render")
def render(report_id: int, lang: str = "en") -> str:
    return f"report-{report_id}.{lang}.pdf"
