"""Each job, killed or out of disk at its Nth write. `APEX_TEST_STRIDE=1` tries every N, with every fault."""

import itertools

import pytest

from durability.faults import FAULTS, STRIDE
from durability.jobs import JOBS, prepared
from durability.promises import Ordeal
from support import posix_only

pytestmark = [posix_only, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]

_USUAL_POINTS = 3


def points(writes):
    if STRIDE:
        return list(itertools.product(range(1, writes + 1, STRIDE), FAULTS))
    spread = sorted({1 + writes * (2 * it + 1) // (2 * _USUAL_POINTS) for it in range(_USUAL_POINTS)})
    return [(nth, FAULTS[(writes + turn) % len(FAULTS)]) for turn, nth in enumerate(spread)]


@pytest.mark.parametrize("name", JOBS)
def test_nothing_is_lost(name, request, tmp_path):
    ordeal, broken = Ordeal(prepared(name, request), tmp_path), []
    tried = points(len(ordeal.writes))
    for nth, fault in tried:
        try:
            ordeal.suffer(nth, fault)
        except AssertionError as error:
            broken.append(str(error))
    print(f"\n{name}: {len(ordeal.writes)} writes, {len(tried)} faults, {len(broken)} broken")
    if broken:
        pytest.fail("\n\n".join(broken), pytrace=False)
