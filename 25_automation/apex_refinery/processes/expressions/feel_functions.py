"""FEEL's operators and common functions. Whatever does not fit its operands is null."""

import ast
import decimal
import json
import math
import operator
import statistics
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import isodate
import re2

from apex_refinery.common.structs import Struct
from apex_refinery.processes.expressions.evaluator import (
    ExpressionDialect,
    Function,
    is_number,
    joined,
    offset_of,
    plain,
    require_short,
    to_text,
)
from apex_refinery.processes.expressions.trees import SIGNS

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TYPES: dict[str, Any] = {"string": str, "boolean": bool, "list": list, "context": dict, "time": time}
_TYPES |= {"date": date, "date and time": datetime, "days and time duration": timedelta}


class FeelRange(Struct):
    bounds: tuple[tuple[str, Any], ...]


def _equal(left: Any, right: Any) -> bool | None:
    """Values of different types cannot be compared, so they are neither equal nor unequal."""
    if left is None or right is None:
        return left is right
    if type(left) is not type(right) and not (is_number(left) and is_number(right)):
        return None
    if isinstance(left, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(_equal(it, right[key]) for key, it in left.items())
    return bool(left == right)


def _negated(value: Any) -> bool | None:
    return not value if isinstance(value, bool) else None


def _ordered(function: Function) -> Function:
    return lambda left, right: None if {type(left), type(right)} & {bool, list} else function(left, right)


def _within(value: Any, allowed: Any) -> bool | None:
    if isinstance(allowed, FeelRange):
        return all(_ORDERS[sign](value, limit) for sign, limit in allowed.bounds)
    return any(_within(value, it) for it in allowed) if isinstance(allowed, list) else _equal(value, allowed)


def _arithmetic(function: Function) -> Function:
    """FEEL's numbers are decimal, so 0.1 + 0.2 is 0.3."""

    def result(left: Any, right: Any) -> Any:
        if is_number(left) and is_number(right):
            return float(function(Decimal(str(left)), Decimal(str(right))))
        is_text = isinstance(left, str) and function is operator.add
        if not is_text and {type(left), type(right)} & {str, list, bool}:
            return None
        return function(left, right)

    return result


def _of_list(function: Function) -> Function:
    """It takes a list, or the items themselves."""
    return lambda *given: function(given[0] if len(given) == 1 and isinstance(given[0], list) else given)


def _logic(decisive: bool) -> Function:
    def result(values: list[Any]) -> bool | None:
        if any(it is decisive for it in values):
            return decisive
        return not decisive if all(isinstance(it, bool) for it in values) else None

    return _of_list(result)


def _member(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return [_member(it, name) for it in value]
    if isinstance(value, date | time) and name in ("year", "month", "day", "hour", "minute", "second"):
        return operator.attrgetter(name)(value)
    if isinstance(value, date) and name == "weekday":
        return value.isoweekday()
    if isinstance(value, timedelta):
        length, sign = abs(value), -1 if value < timedelta() else 1
        hours, minutes, seconds = length.seconds // 3600, length.seconds // 60 % 60, length.seconds % 60
        return sign * {"days": length.days, "hours": hours, "minutes": minutes, "seconds": seconds}[name]
    return dict.get(value, name)


def _part(whole: Any, start: float, length: float | None = None) -> Any:
    rest = whole[offset_of(start) :]
    return rest if length is None else rest[: int(length)]


def _decimal(value: Any) -> Decimal:
    if not re2.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", str(value).lower()):
        raise ValueError("it is not a number")
    return Decimal(str(value))


def _list(value: Any) -> list[Any]:
    """Python would also step through a text or a context."""
    if not isinstance(value, list):
        raise TypeError("it is not a list")
    return value


def _rounding(mode: str) -> Function:
    return lambda value, scale=0: float(_decimal(value).quantize(Decimal(10) ** -int(scale), mode))


def _flat(items: list[Any]) -> Iterator[Any]:
    for it in items:
        yield from _flat(it) if isinstance(it, list) else [it]


def _distinct(items: list[Any]) -> list[Any]:
    return list({to_text([it]): it for it in _list(items)}.values())


def _without(items: list[Any], position: float) -> list[Any]:
    kept = list(_list(items))
    del kept[offset_of(position)]
    return kept


def _numbers(first: float, last: float) -> list[int]:
    require_short(int(abs(last - first)))
    step = 1 if last >= first else -1
    return list(range(int(first), int(last) + step, step))


def _replace(text: str, pattern: str, new: str) -> str:
    longest = len(new) + (len(text) if "$" in new else 0)  # A group such as `$1` may be the whole text.
    require_short((len(re2.findall(pattern, text)) + new.count("$")) * longest)
    return str(re2.sub(pattern, re2.sub(r"\$(\d)", r"\\\1", new), text))


def _date(*given: Any) -> date:
    return date(*map(int, given)) if len(given) == 3 else date.fromisoformat(to_text(given[0])[:10])


def _time(given: Any) -> time:
    return given.timetz() if isinstance(given, datetime) else time.fromisoformat(given)


def moment(given: Any, at: time | None = None) -> datetime:
    """A time with no zone is in UTC."""
    found = datetime.combine(given, at) if at else datetime.fromisoformat(to_text(given))
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def _instance_of(value: Any, name: str) -> bool:
    if name == "number":
        return is_number(value)
    return value is not None if name == "Any" else type(value) is _TYPES[name]


_TEXT: dict[str, Function] = {
    "string": lambda it: None if it is None else to_text(it),
    "string length": str.__len__,
    "upper case": str.upper,
    "lower case": str.lower,
    "trim": str.strip,
    "contains": str.__contains__,
    "starts with": str.startswith,
    "ends with": str.endswith,
    "is blank": lambda it: not str.strip(it),
    "substring": _part,
    "substring before": lambda text, mark: text.partition(mark)[0] if mark in text else "",
    "substring after": lambda text, mark: text.partition(mark)[2] if mark else text,
    "matches": lambda text, pattern, flags="": bool(re2.search(f"(?{flags}:{pattern})", text)),
    "replace": _replace,
    "split": lambda text, pattern: re2.split(pattern, text),
    "string join": lambda parts, separator="": joined([it for it in parts if it is not None], separator),
}
_NUMBERS: dict[str, Function] = {
    "number": lambda it: float(_decimal(it)),
    "abs": lambda it: None if isinstance(it, bool) else abs(it),
    "floor": _rounding(decimal.ROUND_FLOOR),
    "ceiling": _rounding(decimal.ROUND_CEILING),
    "sqrt": math.sqrt,
    "modulo": _arithmetic(lambda value, by: value - by * math.floor(value / by)),
    "odd": lambda it: divmod(it, 2)[1] == 1,
    "even": lambda it: divmod(it, 2)[1] == 0,
    "decimal": _rounding(decimal.ROUND_HALF_EVEN),
    "round up": _rounding(decimal.ROUND_UP),
    "round down": _rounding(decimal.ROUND_DOWN),
    "round half up": _rounding(decimal.ROUND_HALF_UP),
    "min": _of_list(min),
    "max": _of_list(max),
    "sum": _of_list(lambda items: float(sum(Decimal(repr(it)) for it in items)) if items else None),
    "product": _of_list(lambda items: math.prod(map(float, items)) if items else None),
    "mean": _of_list(statistics.fmean),
    "median": _of_list(statistics.median),
}
_LISTS: dict[str, Function] = {
    "list": _list,
    "count": lambda it: len(_list(it)),
    "is empty": lambda it: not _list(it),
    "list contains": lambda items, wanted: any(_equal(it, wanted) for it in _list(items)),
    "index of": lambda items, wanted: [n for n, it in enumerate(_list(items), 1) if _equal(it, wanted)],
    "append": lambda items, *more: operator.add(items, list(more)),
    "concatenate": lambda *lists: [it for items in lists for it in _list(items)],
    "union": lambda *lists: _distinct([it for items in lists for it in _list(items)]),
    "distinct values": _distinct,
    "flatten": lambda items: list(_flat(_list(items))),
    "reverse": lambda items: _list(items)[::-1],
    "sublist": lambda items, start, length=None: _part(_list(items), start, length),
    "remove": _without,
    "all": _logic(False),
    "any": _logic(True),
    "numbers": _numbers,
    "range": lambda *parts: FeelRange(tuple(zip(parts[::2], parts[1::2], strict=True))),
}
_OTHERS: dict[str, Function] = {
    "is defined": lambda it: it is not None,
    "get or else": lambda value, otherwise: otherwise if value is None else value,
    "instance of": _instance_of,
    "get value": dict.get,
    "get entries": lambda it: [{"key": key, "value": value} for key, value in dict.items(it)],
    "context put": lambda it, key, value: {**it, key: value},
    "context merge": _of_list(lambda parts: {key: value for it in parts for key, value in it.items()}),
    "date": _date,
    "time": _time,
    "date and time": moment,
    "duration": isodate.parse_duration,
    "cycle": lambda *given: f"R{''.join(map(to_text, given[:-1]))}/{to_text(given[-1])}",
    "before": operator.lt,
    "after": operator.gt,
    "to json": lambda it: json.dumps(plain(it), ensure_ascii=False, separators=(",", ":")),
    "from json": json.loads,
    "day of week": lambda it: f"{it:%A}",
}
_SUMS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
DIALECT = ExpressionDialect(
    {
        ast.Eq: _equal,
        ast.NotEq: lambda left, right: _negated(_equal(left, right)),
        ast.In: _within,
        ast.Not: _negated,
        ast.USub: lambda it: None if isinstance(it, bool) else -it,
        ast.Pow: _arithmetic(math.pow),
        **{SIGNS[sign]: _ordered(it) for sign, it in _ORDERS.items()},
        **{node: _arithmetic(it) for node, it in _SUMS.items()},
    },
    _TEXT | _NUMBERS | _LISTS | _OTHERS,
    {},
    _member,
    errors_are_null=True,
)
