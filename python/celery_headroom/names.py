"""Header names that belong to Celery or to the broker."""

from celery.app.task import Context

EMBED_KEYS = ("callbacks", "errbacks", "chain", "chord")

#: Names in a request that are not a user's headers.
CELERY = frozenset(vars(Context)).union(
    EMBED_KEYS,
    ("lang", "task", "argsrepr", "kwargsrepr", "compression", "stamped_headers", "stamps"),
)

#: Headers that the broker writes or routes on.
BROKER = frozenset(
    ["CC", "BCC", "x-death", "x-delivery-count", "x-acquired-count"]
    + [f"x-{which}-death-{what}" for which in ("first", "last") for what in ("exchange", "queue", "reason")]
)

#: Names that a blob may not set. Some tracing libraries send a header that is
#: itself called "headers", and it is a user's header like any other.
RESERVED = CELERY - {"headers"}

#: Headers that never leave the table.
FIXED = RESERVED | BROKER | {"traceparent", "tracestate", "__type__", "__value__"}
