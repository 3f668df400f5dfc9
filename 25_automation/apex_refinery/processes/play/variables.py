"""A trial's variables, in nested scopes as Camunda keeps them."""

from collections.abc import Mapping
from typing import Any

from apex_refinery.processes.expressions.usage import nested


class VariableScope:
    def __init__(self, parent: "VariableScope | None" = None, *, is_sealed: bool = False) -> None:
        """Nothing that is set within a sealed scope reaches its parent."""
        self.parent, self._is_sealed = parent, is_sealed
        self.own: dict[str, Any] = {}

    @property
    def visible(self) -> dict[str, Any]:
        return {**(self.parent.visible if self.parent else {}), **self.own}

    def declare(self, values: Mapping[str, Any]) -> None:
        """Sets them here, whatever the outer scopes hold. A name with dots sets a field."""
        for path, value in values.items():
            name, *fields = path.split(".")
            self.own[name] = _merged(self.own.get(name), fields, value)

    def assign(self, values: Mapping[str, Any]) -> None:
        """Sets each in the nearest scope that has it, or else in the outermost."""
        for path, value in values.items():
            scope = self
            while scope.parent and not scope._is_sealed and path.partition(".")[0] not in scope.own:
                scope = scope.parent
            scope.declare({path: value})


def _merged(before: Any, fields: list[str], value: Any) -> Any:
    if fields and isinstance(before, dict):
        return {**before, fields[0]: _merged(before.get(fields[0]), fields[1:], value)}
    return nested(fields, value)
