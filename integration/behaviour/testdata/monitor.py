from rigapp import app


def show(event):
    print(event["name"], event["args"], event["queue"], flush=True)


with app.connection_for_read() as connection:
    app.events.Receiver(connection, handlers={"task-sent": show}).capture(wakeup=False)
