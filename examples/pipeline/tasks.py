"""A stock worker. Celery reads CELERY_BROKER_URL and CELERY_RESULT_BACKEND itself."""

from __future__ import annotations

import logging
from collections import Counter

from celery import Celery

app = Celery("tasks")


@app.task(name="words.count")
def count(page: str) -> dict[str, int]:
    return Counter(page.lower().split())


@app.task(name="words.merge")
def merge(counts: list[dict[str, int]]) -> dict[str, int]:
    return sum(map(Counter, counts), Counter())


@app.task(name="words.top")
def top(counts: dict[str, int], limit: int) -> list[dict[str, str | int]]:
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    return [{"word": word, "count": counts[word]} for word in ranked[:limit]]


@app.task(name="words.alert")
def alert(task_id: str) -> None:
    logging.getLogger(__name__).error("the pipeline failed at task %s", task_id)
