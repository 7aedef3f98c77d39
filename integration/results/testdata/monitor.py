"""Print the first two task-sent events, and what Celery's monitor state makes of them."""

import contextlib
import json
import socket

from rigapp import app

state = app.events.State()
seen = []


def on_sent(event):
    state.event(event)
    task = state.tasks[event["uuid"]]
    seen.append(event)
    print(json.dumps({"event": event, "name": task.name, "state": task.state}), flush=True)
    receiver.should_stop = len(seen) == 2


def on_ready(connection, *args, **kwargs):
    # On Redis, kombu subscribes only when it first reads.
    with contextlib.suppress(socket.timeout):
        connection.drain_events(timeout=0.1)
    print("listening", flush=True)


with app.connection() as connection:
    receiver = app.events.Receiver(connection, handlers={"task-sent": on_sent})
    receiver.on_consume_ready = on_ready
    receiver.capture(wakeup=False)
