"""DB-API's `%s` and `%(name)s` as the server's `$1`. Values never become part of the text."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from . import errors

Parameters: TypeAlias = Sequence[object] | Mapping[str, object]

_PLACEHOLDER = re.compile(r"%(?:\((?P<name>[^)]*)\))?(?P<letter>.?)", re.DOTALL)


def number(sql: str, parameters: Parameters | None) -> tuple[str, list[object]]:
    if parameters is None:
        return sql, []
    if isinstance(parameters, str | bytes):
        raise errors.ProgrammingError("parameters go in a sequence or a mapping")
    numbers: dict[str | int, int] = {}

    def replace(placeholder: re.Match[str]) -> str:
        if placeholder[0] == "%%":
            return "%"
        if placeholder["letter"] != "s":
            raise errors.ProgrammingError(f"{placeholder[0]!r} is not a placeholder", "Write %s, %(name)s, or %% for %")
        name = placeholder["name"]
        if (name is not None) != isinstance(parameters, Mapping):
            raise errors.ProgrammingError("%s takes a sequence of parameters, and %(name)s a mapping")
        return f"${numbers.setdefault(len(numbers) if name is None else name, len(numbers) + 1)}"

    sql = _PLACEHOLDER.sub(replace, sql)
    if isinstance(parameters, Mapping):
        if missing := numbers.keys() - parameters.keys():
            raise errors.ProgrammingError(f"no parameter is named {missing.pop()!r}")
        return sql, [parameters[str(name)] for name in numbers]
    if len(numbers) != len(parameters):
        raise errors.ProgrammingError(f"there are {len(numbers)} placeholders and {len(parameters)} parameters")
    return sql, list(parameters)
