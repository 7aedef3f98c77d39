"""The plug-in's own exceptions; those of the stores are in ``stores``.

Each takes one message, so that a result backend can rebuild it.
"""


class HeadroomError(Exception):
    """A header could not be sent or restored."""


class HeaderOverflowError(HeadroomError):
    """A message is too large even after its headers have moved. It was not sent."""


class UnsupportedValueError(HeadroomError):
    """A header holds a value that would not arrive as it is. It was not sent."""


class InvalidPointerError(HeadroomError):
    """A message's ``headroom`` header is malformed."""


class UnknownFormatError(HeadroomError):
    """A message uses a version of the spill format that this plug-in does not know."""


class BlobCorruptError(HeadroomError):
    """A blob does not match its SHA-256, or is not what its encoding says."""


class StoreNotConfiguredError(HeadroomError):
    """A header is in a store, and ``install`` was given none."""
