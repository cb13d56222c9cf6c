"""The exceptions of DB-API 2.0, and under them the kinds that programs most often tell apart."""

from uuid import UUID


class Warning(Exception):
    """Required by DB-API 2.0, and never raised: a statement's warnings are its `notices`."""


class Error(Exception):
    """What went wrong and, where it is known, how to mend it."""

    kind = "Internal"
    """The server's name for it, such as `Syntax` or `Stale`."""
    sqlstate = "XX000"
    request_id: UUID | None = None
    """Send the statement again under this id, and it applies once even if this attempt did take effect."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}. {self.hint}" if self.hint else self.message


class InterfaceError(Error):
    """The client was misused."""

    kind, sqlstate = "Invalid", "42000"


class DatabaseError(Error):
    pass


class DataError(DatabaseError):
    kind, sqlstate = "BadValue", "22000"


class OperationalError(DatabaseError):
    pass


class IntegrityError(DatabaseError):
    pass


class InternalError(DatabaseError):
    pass


class ProgrammingError(DatabaseError):
    kind, sqlstate = "Invalid", "42000"


class NotSupportedError(DatabaseError):
    kind, sqlstate = "Unsupported", "0A000"


class NotFound(ProgrammingError):
    pass


class AlreadyExists(ProgrammingError):
    pass


class PermissionDenied(ProgrammingError):
    pass


class Unauthenticated(OperationalError):
    pass


class Stale(OperationalError):
    """A table is loading, or older than `max_staleness`."""


class LimitExceeded(OperationalError):
    kind, sqlstate = "LimitExceeded", "54000"


class Unavailable(OperationalError):
    """No node or no leader could be reached. A write may or may not have been applied."""

    kind, sqlstate = "Unavailable", "57P03"


class Timeout(OperationalError):
    """The deadline or `statement_timeout` passed. A write may still take effect."""

    kind, sqlstate = "Timeout", "57014"


class Cancelled(OperationalError):
    """A write may still take effect."""

    kind, sqlstate = "Cancelled", "57014"


_BY_KIND: dict[str, type[Error]] = {
    "AlreadyExists": AlreadyExists,
    "Cancelled": Cancelled,
    "LimitExceeded": LimitExceeded,
    "NotFound": NotFound,
    "NotLeader": Unavailable,
    "PermissionDenied": PermissionDenied,
    "Stale": Stale,
    "Timeout": Timeout,
    "Unauthenticated": Unauthenticated,
    "Unavailable": Unavailable,
}

_BY_SQLSTATE_CLASS: dict[str, type[Error]] = {
    "0A": NotSupportedError,
    "22": DataError,
    "23": IntegrityError,
    "42": ProgrammingError,
    "XX": InternalError,
}


def _from_server(kind: str, sqlstate: str, message: str, hint: str) -> Error:
    error = (_BY_KIND.get(kind) or _BY_SQLSTATE_CLASS.get(sqlstate[:2], OperationalError))(message, hint or None)
    error.kind, error.sqlstate = kind, sqlstate
    return error
