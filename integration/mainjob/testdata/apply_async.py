"""Sends jobs.observe with Celery's own apply_async."""

import json
import sys

from jobs import Context, observe

PRELUDE = """
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from math import inf, nan
from uuid import UUID
"""


def context(**state):
    instance = Context()
    vars(instance).update(state)
    return instance


def send_all():
    """Take a map from task id to the source text of keyword arguments from the command line."""
    scope = {"context": context}
    exec(PRELUDE, scope)
    for task_id, keywords in json.loads(sys.argv[1]).items():
        observe.apply_async(task_id=task_id, **eval("dict(" + keywords + ")", scope))
