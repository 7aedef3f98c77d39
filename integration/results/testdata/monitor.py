"""Print the first two task-sent events, and what Celery's monitor state makes of them."""

import json

from rigapp import app

state = app.events.State()
seen = []


def on_sent(event):
    state.event(event)
    task = state.tasks[event["uuid"]]
    seen.append(event)
    print(json.dumps({"event": event, "name": task.name, "state": task.state}), flush=True)
    receiver.should_stop = len(seen) == 2


with app.connection() as connection:
    receiver = app.events.Receiver(connection, handlers={"task-sent": on_sent})
    receiver.on_consume_ready = lambda *args, **kwargs: print("listening", flush=True)
    receiver.capture(wakeup=False)
