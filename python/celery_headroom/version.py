"""The plug-in's version, and what the installed Celery can do."""

import kombu.utils.json
from celery.app.task import Context

__version__ = "0.1.0"

#: Whether JSON messages can hold bytes, times, UUIDs and decimals (from 5.3).
JSON_HAS_ENVELOPES = hasattr(kombu.utils.json, "register_type")

#: Whether Celery gathers custom headers into ``request.headers`` (from 5.3).
REQUEST_HAS_HEADERS = hasattr(Context, "_get_custom_headers")

#: Whether a request's stamps override the options of its retry (from 5.3).
REQUEST_HAS_STAMPS = hasattr(Context, "stamps")
