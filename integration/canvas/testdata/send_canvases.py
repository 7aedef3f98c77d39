"""Send the canvases of a JSON file as a Python caller would, and print how each ended."""

import faulthandler
import json
import sys
import time
import warnings

import flows
from celery import chain, chord, group
from celery.result import GroupResult
from rigapp import app

warnings.simplefilter("ignore")


def build(node, run):
    parts = [build(part, run) for part in node["Parts"] or ()]
    if node["Kind"] == "chain":
        signature = chain(parts)
    elif node["Kind"] == "group":
        signature = group(parts)
    elif node["Kind"] == "chord":
        signature = chord(*parts)
    else:
        kwargs = {"run": run, "label": node["Label"], **({"fail": True} if node["Fail"] else {})}
        signature = app.tasks["flow." + node["Kind"]].signature((), kwargs, immutable=node["Immutable"])
    for callback in node["Link"] or ():
        signature.link(build(callback, run))
    for errback in node["LinkError"] or ():
        # A bare chain as an errback stops the worker.
        wrap = group if errback["Kind"] == "chain" else lambda only: only[0]
        signature.link_error(wrap([build(errback, run)]))
    return signature


def ending(result):
    """Return what get() would, without waiting: nothing is running any more."""
    if isinstance(result, GroupResult):
        members = [ending(member) for member in result.results]
        states = {member["State"] for member in members}
        for state in ("failure", "hangs"):
            if state in states:
                return {"State": state}
        if members or result.parent is None:
            return {"State": "success", "Value": [member["Value"] for member in members]}
        before = ending(result.parent)
        return {"State": "success", "Value": []} if before["State"] == "success" else before
    if result.ready():
        return {"State": "success", "Value": result.result} if result.successful() else {"State": "failure"}
    if result.parent is not None and ending(result.parent)["State"] == "failure":
        return {"State": "failure"}
    return {"State": "hangs"}


def main(path):
    faulthandler.dump_traceback_later(float(sys.argv[2]), exit=True)
    # Subscribing to each result is slow, and changes nothing that is sent.
    for name in ("on_task_call", "add_pending_result", "remove_pending_result"):
        setattr(app.backend, name, lambda *_, **__: None)
    with open(path) as file:
        canvases = json.load(file)
    results = {}
    for run, node in canvases.items():
        try:
            results[run] = build(node, run).apply_async()
        except Exception as error:
            results[run] = error
    settled = flows.settle.delay()
    while not settled.ready():
        time.sleep(0.1)
    calls = settled.result
    endings = {}
    for run, result in results.items():
        raised = isinstance(result, Exception)
        endings[run] = {"State": "raises " + type(result).__name__} if raised else ending(result)
        if flows.BLOCKED in calls.get(run, ()):
            endings[run] = {"State": "hangs"}
        endings[run]["Calls"] = sorted(calls.get(run, ()))
    print(json.dumps(endings))


if __name__ == "__main__":
    main(sys.argv[1])
