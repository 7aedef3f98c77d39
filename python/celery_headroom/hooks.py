"""Where the plug-in joins Celery.

The hooks sit on Celery's base classes, so they reach every task, whatever its class and
whenever it is registered. Each acts only for an app that has the plug-in.
"""

from __future__ import annotations

from functools import lru_cache, wraps
from typing import Any

import celery
from celery.app.amqp import AMQP
from celery.app.task import Task
from celery.utils.time import maybe_iso8601
from celery.worker.control import inspect_command

from . import consumer, guards, pointer, publish, restore
from .settings import Settings, is_installed, settings_of
from .version import __version__


def hook(app: Any, settings: Settings) -> Any:
    """Give an app the plug-in, without making it read its configuration early."""
    _hook_celery()
    amqp = vars(app).get("amqp")
    if not is_installed(app) and amqp is not None and "send_task_message" in vars(amqp):
        amqp.send_task_message = publish.fitting(app, amqp.send_task_message)
    settings.attach_to(app)
    # A pool process that is spawned, not forked, gets a new app by pickle.
    app.__reduce_ex__ = lambda _protocol: (_rebuild, (app.__reduce__(), settings))
    return app


def _rebuild(recipe: tuple[Any, ...], settings: Settings) -> Any:
    return hook(recipe[0](*recipe[1]), settings)


@lru_cache(maxsize=None)
def _hook_celery() -> None:
    create_sender, start_strategy = AMQP._create_task_sender, Task.start_strategy

    @wraps(create_sender)
    def create_fitting_sender(amqp: Any) -> Any:
        send = create_sender(amqp)
        return publish.fitting(amqp.app, send) if is_installed(amqp.app) else send

    @wraps(start_strategy)
    def start_noticing_strategy(task: Any, app: Any, worker_consumer: Any, **kwargs: Any) -> Any:
        handler = start_strategy(task, app, worker_consumer, **kwargs)
        if not is_installed(app):
            return handler
        handler = consumer.notice_spills(handler)
        return consumer.unmask_stand_ins(handler, worker_consumer) if task.name == guards.STAND_IN else handler

    AMQP._create_task_sender = create_fitting_sender
    Task.start_strategy = start_noticing_strategy
    Task.__trace__ = property(_get_tracer, _set_tracer)
    inspect_command(name="headroom")(_describe)
    if celery.VERSION[:2] == (5, 2):
        Task.signature_from_request = _parsing_expiry(Task.signature_from_request)


def _parsing_expiry(signature_from_request: Any) -> Any:
    """Celery 5.2 cannot send the expiry that it received as text, and loses the retry."""

    @wraps(signature_from_request)
    def parsing(task: Any, *args: Any, **kwargs: Any) -> Any:
        signature = signature_from_request(task, *args, **kwargs)
        if is_installed(task.app) and isinstance(signature.options.get("expires"), str):
            signature.options["expires"] = maybe_iso8601(signature.options["expires"])
        return signature

    return parsing


def _get_tracer(task: Any) -> Any:
    return task.__dict__.get("__trace__")


def _set_tracer(task: Any, tracer: Any) -> None:
    wrap = tracer is not None and is_installed(task.app)
    task.__dict__["__trace__"] = restore.restoring(task, tracer) if wrap else tracer


def _describe(state: Any) -> dict[str, Any]:
    """Show the celery-headroom plug-in's version and store."""
    if not is_installed(state.app):
        raise KeyError("headroom")  # What a worker says of a command that it lacks.
    store = settings_of(state.app).store
    return {
        "version": __version__,
        "formats": [pointer.VERSION],
        "store": store.location if store else None,
        "celery": celery.__version__,
    }
