"""The base of Apex's typed values. msgspec turns them into JSON, and builds them from it."""

from typing import Any, Self, dataclass_transform

import msgspec

# For a number that is read and written again. A bare `float` would turn a stored 1 into 1.0.
Real = int | float


@dataclass_transform(frozen_default=True, order_default=True, field_specifiers=(msgspec.field,))
class Struct(msgspec.Struct, frozen=True, order=True):
    def replace(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    def as_tuple(self) -> tuple[Any, ...]:
        return msgspec.structs.astuple(self)

    def as_dict(self) -> dict[str, Any]:
        """The fields by name, their values as they are. `msgspec.to_builtins` converts those too."""
        return msgspec.structs.asdict(self)
