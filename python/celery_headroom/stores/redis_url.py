"""Celery's Redis URLs as redis-py clients. It reads them as Headroom's Go side does."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import unquote, unquote_plus

DEFAULT_PORTS = {"redis": 6379, "rediss": 6379, "sentinel": 26379, "redis+socket": 0, "socket": 0}

# Only a semicolon before a scheme separates URLs, so a password may hold one.
_SEPARATOR = re.compile(r"\s*;[\s;]*(?=[A-Za-z][A-Za-z+]*://)")
_URL = re.compile(r"([^:]*)://(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?")
_HOST = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([^\s:,;\[\]]*))(?::([0-9]*))?")
# These tune a client in ways that a store has no use for.
_IGNORED = {
    "decode_responses",
    "encoding",
    "health_check_interval",
    "lib_name",
    "lib_version",
    "max_connections",
    "protocol",
    "retry_on_error",
    "retry_on_timeout",
    "socket_keepalive",
    "socket_read_size",
    "timeout",
}


class RedisTarget:
    """One database, on a server or on the master that a group of Sentinels names."""

    def __init__(self, url: str) -> None:
        self._settings: dict[str, str] = {}
        self._addresses: list[tuple[str, int]] = []
        urls = _SEPARATOR.split(url.rstrip("; "))
        self._scheme = url.partition("://")[0].lower()
        try:
            if len(urls) > 1 and not all(each.lower().startswith("sentinel://") for each in urls):
                raise ValueError("it lists several servers, which only sentinel:// may")
            for each in urls:
                self._read(each)
            self._interpret()
        except ValueError as exc:
            # What looks like a path or a parameter may be the rest of a password.
            suspect = any(re.search("://[^/?#]*[/?#].*@", each) for each in urls)
            cause = "it has an @ after the host: in a password, write / ? # as %2F %3F %23" if suspect else exc
            raise ValueError(f"bad Redis URL: {cause}") from None

    def _add(self, name: str, value: str) -> None:
        if value and self._settings.setdefault(name, value) != value:
            raise ValueError(f"it gives two different values for {name!r}")

    def _read(self, url: str) -> None:
        parts = _URL.fullmatch(url)
        if not parts:
            raise ValueError("it holds a #: write it as %23")
        _, credentials, host, path, query = parts.groups("")
        username, _, password = credentials.partition(":")
        self._add("username", unquote(username))
        self._add("password", unquote(password))
        if DEFAULT_PORTS[self._scheme]:
            self._addresses.append(_address(host, DEFAULT_PORTS[self._scheme]))
            self._add("db", unquote(path).strip("/"))
        elif host or len(path) < 2:
            raise ValueError(f"a socket needs an absolute path, as in {self._scheme}:///run/redis.sock")
        else:
            self._addresses.append((unquote(path), 0))
        for pair in filter(None, query.split("&")):
            name, equals, value = map(unquote_plus, pair.partition("="))
            if not equals:
                raise ValueError("a parameter lacks its =value")
            if name == "virtual_host":
                name, value = "db", value.strip("/")
            self._add(name, value)

    def _take(self, name: str) -> str | None:
        return self._settings.pop(name, None)

    def _flag(self, name: str) -> bool:
        text = (self._take(name) or "true").lower()
        if text not in ("true", "1", "yes", "false", "0", "no"):
            raise ValueError(f"{name} must be true or false")
        return text in ("true", "1", "yes")

    def _seconds(self, name: str, default: str) -> float:
        text = self._take(name) or default
        if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or float(text) == 0:
            raise ValueError(f"{name} must be a positive number of seconds")
        return float(text)

    def _tls(self) -> dict[str, Any]:
        if self._scheme != "rediss" and not any(name.startswith("ssl_") for name in self._settings):
            return {}
        if self._scheme not in ("rediss", "sentinel"):
            raise ValueError("it has ssl_ parameters, so it must start with rediss://")
        requirement = (self._take("ssl_cert_reqs") or "required").lower().replace("cert_", "", 1)
        if requirement not in ("required", "optional", "none"):
            raise ValueError("ssl_cert_reqs must be required, optional or none")
        return {
            "ssl": True,
            "ssl_cert_reqs": requirement,
            "ssl_check_hostname": self._flag("ssl_check_hostname") and requirement != "none",
            **{name: self._take(name) for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")},
        }

    def _interpret(self) -> None:
        db = self._take("db") or "0"
        if not re.fullmatch("[0-9]{1,7}", db):
            raise ValueError("the database must be a whole number, 0 or more")
        timeouts = {
            "socket_timeout": self._seconds("socket_timeout", "60"),
            "socket_connect_timeout": self._seconds("socket_connect_timeout", "5"),
        }
        tls = self._tls()
        names = {name: self._take(name) for name in ("username", "password", "client_name")}
        self._options: dict[str, Any] = {"db": int(db), **names, **timeouts, **tls}
        if self._scheme == "sentinel":
            self._master = self._take("master_name")
            if not self._master:
                raise ValueError("sentinel:// needs the master's name: add ?master_name=...")
            self._sentinel_options = {
                **dict.fromkeys(timeouts, timeouts["socket_connect_timeout"]),
                **{name: self._take("sentinel_" + name) for name in ("username", "password")},
                **(tls if self._flag("sentinel_ssl") else {}),
            }
        for name in sorted(self._settings.keys() - _IGNORED):
            raise ValueError(f"the parameter {name!r} is not supported with {self._scheme}://")

    @property
    def location(self) -> str:
        """The URL without credentials or parameters."""
        db = self._options["db"]
        if not DEFAULT_PORTS[self._scheme]:
            return f"{self._scheme}://{self._addresses[0][0]}?virtual_host={db}"
        hosts = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self._addresses]
        return ";".join(f"{self._scheme}://{host}" for host in hosts) + f"/{db}"

    def client(self) -> Any:
        """Return a new client, which connects on first use."""
        import redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        # One repeat replaces a connection that died while idle; the caller has the back-off.
        options = {**self._options, "retry": Retry(NoBackoff(), 1), "retry_on_error": [redis.ConnectionError]}
        if self._scheme == "sentinel":
            sentinel_options = {**self._sentinel_options, "retry": Retry(NoBackoff(), 0)}
            sentinels: Any = redis.Sentinel
            return sentinels(self._addresses, sentinel_kwargs=sentinel_options).master_for(self._master, **options)
        host, port = self._addresses[0]
        return redis.Redis(host, port, **options) if port else redis.Redis(unix_socket_path=host, **options)


def _address(text: str, default_port: int) -> tuple[str, int]:
    parts = _HOST.fullmatch(text)
    if not parts:
        raise ValueError("the host or port is malformed")
    port = int(parts[3] or default_port)
    if not 0 < port < 65536:
        raise ValueError("the port must be from 1 to 65535")
    return parts[1] or parts[2] or "localhost", port
