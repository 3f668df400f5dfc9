"""Each job, killed or out of disk at its Nth write.

`APEX_TEST_STRIDE=1` tries every N, with every fault. To narrow that, `APEX_TEST_FAULTS=kill,full` names the
faults, and `APEX_TEST_WRITES=own` leaves out the writes of the transaction, which most jobs share.
"""

import itertools
import os

import pytest

from durability.faults import FAULTS, STRIDE
from durability.jobs import JOBS, USUAL_POINTS, prepared
from durability.promises import Ordeal
from support import posix_only

pytestmark = [posix_only, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]


def outside_transactions(writes):
    """A transaction lasts for as long as its journal. A widget is patched in the middle of one."""
    is_inside = False
    for nth, write in enumerate(writes, 1):
        is_inside = is_inside or (write.startswith("create") and write.endswith("/.git/apex/.apex.tmp"))
        if not is_inside or "/.git/apex/widget" in write:
            yield nth
        is_inside = is_inside and not (write.startswith("remove") and write.endswith("/journal.json"))


def points(writes, usual):
    # A job with few points spends them on what is particular to it.
    only_own = os.environ.get("APEX_TEST_WRITES") == "own" if STRIDE else usual < 3
    numbers = list(outside_transactions(writes) if only_own else range(1, len(writes) + 1))
    if STRIDE:
        named = os.environ.get("APEX_TEST_FAULTS", ",".join(FAULTS)).split(",")
        assert set(named) <= set(FAULTS)
        return list(itertools.product(numbers[::STRIDE], named))
    spread = sorted({numbers[len(numbers) * (2 * it + 1) // (2 * usual)] for it in range(usual)})
    return [(nth, FAULTS[(len(writes) + turn) % len(FAULTS)]) for turn, nth in enumerate(spread)]


@pytest.mark.parametrize("name", [it for it in JOBS if STRIDE or USUAL_POINTS[it]])
def test_nothing_is_lost(name, request, tmp_path):
    ordeal, broken, struck = Ordeal(prepared(name, request), tmp_path), [], 0
    for nth, fault in points(ordeal.writes, USUAL_POINTS[name]):
        try:
            ordeal.suffer(nth, fault)
        except AssertionError as error:
            broken.append(str(error))
        struck += ordeal.has_struck
    print(f"\n{name}: {len(ordeal.writes)} writes, {struck} faults, {len(broken)} broken")
    if broken:
        pytest.fail("\n\n".join(broken), pytrace=False)
    assert struck, "no fault struck"
