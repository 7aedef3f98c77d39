"""The demo's task. It knows nothing of Headroom."""

from __future__ import annotations

import pickle
import zlib
from typing import Any

import celery


class ReportContext:
    customer: str
    rows: list[list[Any]]


@celery.shared_task(name="reports.render", bind=True)
def render(self: celery.Task, report_id: int) -> dict[str, Any]:
    header = self.request.context
    context = pickle.loads(header)
    return {
        "celery": celery.__version__,
        "call": f"render({report_id!r})",
        "size": len(header),
        "checksum": zlib.crc32(header),
        "value": f"{type(context).__name__}(customer={context.customer!r}, rows=<{len(context.rows):,} rows>)",
    }
