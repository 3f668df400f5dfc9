"""When a timer fires: ISO 8601 durations, dates and repeating intervals."""

import re
from datetime import datetime

import isodate

from apex_refinery.common import limits
from apex_refinery.processes.expressions.expression import CLOCK_START
from apex_refinery.processes.expressions.feel_functions import moment

# No expression starts like one of these. The last is cron, which is refused.
_FIXED = re.compile(r"R\d*/|P[T\d][\dTYMWDHS.,]*\Z|\d{4}-\d\d-\d\d|[\d*]\S* [\d*]\S* [\d*]\S* \S+ \S+")


def is_fixed_time(text: str) -> bool:
    return bool(_FIXED.match(text))


def read_schedule(text: str, now: datetime = CLOCK_START) -> list[datetime]:
    """Each time that a timer which starts now fires. One that repeats for ever is cut short."""
    try:
        if repeating := re.fullmatch(r"R(\d*)/(?:([^/P]+)/)?(P[^/]+)(?:/[^/]+)?", text.strip()):
            every = isodate.parse_duration(repeating[3])
            first = moment(repeating[2]) if repeating[2] else now + every
            times = min(int(repeating[1] or limits.PROCESS_VISITS), limits.PROCESS_VISITS)
            return [first + every * number for number in range(times)]
        return [now + isodate.parse_duration(text.strip()) if text.strip().startswith("P") else moment(text)]
    except (ValueError, OverflowError):
        raise ValueError(f"`{text[:40]}` is no ISO 8601 duration, date or repeating interval") from None
