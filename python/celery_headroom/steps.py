"""Fits the later steps of a canvas, which a worker will publish, perhaps a stock one.

Signatures are copied where they change; the caller's are never touched.
"""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Any, Iterable, Mapping

from celery.utils.functional import is_list, maybe_list
from celery.utils.time import maybe_iso8601

from . import guards, pointer
from .budget import Budget, Route
from .names import EMBED_KEYS

# Room for the headers that the publishing worker adds, with both reprs at their longest.
_WORKER_GROWTH = 8192

_OPTIONS_WITH_STEPS = ("link", "link_error", "chain", "chord")
_KWARGS_WITH_STEPS = {"chain": ("tasks",), "group": ("tasks",), "chord": ("header", "body")}
_LATER = Route(has_embed=False)


def have_headers(holder: Mapping[str, Any], keys: Iterable[str] = EMBED_KEYS) -> bool:
    """Tell whether the signatures under some keys have custom headers at any depth."""
    for key in keys:
        steps = holder.get(key)
        if steps and any(map(_has_headers, maybe_list(steps))):
            return True
    return False


def _has_headers(step: Any) -> bool:
    if not isinstance(step, dict):
        return False
    options = step.get("options")
    if options and (options.get("headers") or have_headers(options, _OPTIONS_WITH_STEPS)):
        return True
    kind = step.get("subtask_type")
    return kind in _KWARGS_WITH_STEPS and have_headers(step["kwargs"], _KWARGS_WITH_STEPS[kind])


def fit_entries(budget: Budget, holder: dict[str, Any], keys: Iterable[str] = EMBED_KEYS) -> dict[str, Any]:
    """Fit the signatures under some keys, and return the same object if nothing changes."""
    fitted = {key: fit(budget, holder[key]) for key in keys if key in holder}
    return holder if all(fitted[key] is holder[key] for key in fitted) else {**holder, **fitted}


def fit(budget: Budget, steps: Any) -> Any:
    """Fit a signature or a list of them, and return the same object if nothing changes."""
    if not isinstance(steps, dict):
        fitted_steps = [fit(budget, step) for step in steps] if is_list(steps) else []
        return steps if all(new is old for new, old in zip(fitted_steps, steps or ())) else fitted_steps
    options = steps.get("options") or {}
    fitted = fit_entries(budget, options, _OPTIONS_WITH_STEPS)
    step = steps if fitted is options else {**steps, "options": fitted}
    headers = options.get("headers")
    if step.get("subtask_type") in _KWARGS_WITH_STEPS:
        return _fit_canvas(budget, step, headers)
    return _fit_task(budget, step, headers) if headers else step


def _fit_canvas(budget: Budget, canvas: dict[str, Any], headers: Any) -> dict[str, Any]:
    kwargs, kind = canvas["kwargs"], canvas["subtask_type"]
    if headers:
        # Celery lets them replace the headers of its steps, a stand-in's too; so do that now.
        kwargs = _hand_down(kwargs, kind, headers)
    fitted = fit_entries(budget, kwargs, _KWARGS_WITH_STEPS[kind])
    if fitted is kwargs:
        return canvas
    options = {key: value for key, value in (canvas.get("options") or {}).items() if key != "headers"}
    return {**canvas, "kwargs": fitted, "options": options}


def _hand_down(kwargs: dict[str, Any], kind: str, headers: Any) -> dict[str, Any]:
    def give(steps: Any) -> Any:
        if isinstance(steps, dict):
            return {**steps, "options": {**(steps.get("options") or {}), "headers": headers}}
        return steps and [give(step) for step in steps]

    if kind == "chain":
        tasks = list(kwargs["tasks"])
        return {**kwargs, "tasks": give(tasks[:1]) + tasks[1:]}
    return {**kwargs, **{key: give(kwargs.get(key)) for key in _KWARGS_WITH_STEPS[kind]}}


def _fit_task(budget: Budget, step: dict[str, Any], headers: Any) -> dict[str, Any]:
    if guards.is_stand_in(headers):
        budget.passed_keys.update(pointer.keys_in(headers[pointer.HEADER]))
        return step
    task, options = step["task"], step["options"]
    overhead = int(min(_WORKER_GROWTH, budget.limit / 2))
    moves = budget.plan(task, headers, overhead, _LATER)
    if moves.need_stand_in:
        stand_in, stop_link = budget.disguise(task, headers.get("shadow") or options.get("shadow"), moves)
        headers = {**moves.remaining(headers), **stand_in}
        links = [stop_link, *(maybe_list(options.get("link")) or ())]
        step = {**step, "options": {**options, "headers": headers, "link": links}}
    budget.check(task, headers, overhead)
    return step


def last_due(steps: Any, start: float, *, together: bool = False) -> float:
    """Return the latest time at which steps that are set off at ``start`` may be due."""
    if not isinstance(steps, dict):
        due = start
        for step in steps if is_list(steps) else ():
            due = max(due, last_due(step, start if together else due))
        return due
    options, kind = steps.get("options") or {}, steps.get("subtask_type") or ""
    times = [options.get(name) for name in ("eta", "countdown", "expires")]
    due = latest(start, *times, (options.get("headers") or {}).get("expires"))
    for key in _KWARGS_WITH_STEPS.get(kind, ()):
        due = last_due(steps["kwargs"].get(key), due, together=kind != "chain")
    return last_due([options.get(key) for key in _OPTIONS_WITH_STEPS], due)


def latest(start: float, *moments: Any) -> float:
    """Return the latest of a start and some moments: times, ISO strings or seconds after it."""
    return max([start, *(_timestamp(moment, start) for moment in moments if moment)])


def _timestamp(moment: Any, start: float) -> float:
    if isinstance(moment, str):
        moment = maybe_iso8601(moment)
    if isinstance(moment, datetime):
        return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
    return start + float(moment)
