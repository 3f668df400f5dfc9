"""How a run learns which trials to play next."""

import hashlib
from collections.abc import Callable, Iterable, Mapping

from apex_refinery.engine.scheduler.executor import Slot
from apex_refinery.engine.trial import Trial, TrialKey

NextBatch = Callable[[Mapping[TrialKey, Trial]], Iterable[TrialKey]]
"""Given the finished trials, the ones to play now. The run is finished when it names no new one.

It is asked at the start, and again each time that a whole batch has finished. A resumed run may ask with
only a part of a batch done, so the answer must depend on the finished trials alone. It names variants and
cases of the experiment, and any round from 1 up.
"""


def interleaved(keys: Iterable[TrialKey]) -> list[Slot]:
    """The variants of a case run side by side, in shuffled order, so that drift touches all alike."""
    slots = [Slot(*key) for key in dict.fromkeys(keys)]
    return sorted(slots, key=lambda it: (it.round, it.case, hashlib.sha256(ascii(it).encode()).digest()))
