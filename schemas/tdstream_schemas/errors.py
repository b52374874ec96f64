"""The errors that tdstream raises. Each says what happened and what to do next."""


class TdstreamError(Exception):
    """The base of every error that is meant for a person to read."""


class BadInput(TdstreamError, ValueError):
    """An argument, a message or a file that can't be used."""


class NotFound(TdstreamError, LookupError):
    """A stream or a learner that doesn't exist."""


class Conflict(TdstreamError):
    """A request that contradicts what is already stored."""


class Unavailable(TdstreamError):
    """A service, broker or disk that can't be used just now."""
