"""Jobs on a disk that really fills, so that git fails too. `test_full_disk.py` mounts it and runs these."""

import itertools
import os
import shutil

import pytest

from durability.faults import STRIDE
from durability.jobs import prepared
from durability.promises import Ordeal

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

PAGE = os.sysconf("SC_PAGESIZE")
# With each, the pages between two tries.
NAMES = {
    "improve-skill": 13,
    "promote": 19,
    "sync --commit": 11,
    "install": 17,
    "experiment run": 23,
    "init": 97,
}


@pytest.mark.parametrize("name", NAMES if STRIDE else ["improve-skill", "promote"])
def test_with_ever_more_room(name, request, tmp_path):
    job = prepared(name, request)
    ordeal, ballast, said = Ordeal(job, tmp_path), tmp_path.with_name("ballast"), []
    for pages in itertools.count(0, STRIDE or NAMES[name]):
        ordeal.world.restore()
        with open(ballast, "wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(tmp_path).free - pages * PAGE)
        results = job.action(), job.repo.apex("status", code=None)
        ballast.unlink()
        said.append(results[0].err)
        try:
            assert all(it.code in (0, 1, 2) for it in results)
            is_done = ordeal.judge(claims_success=results[0].code == 0)
        except AssertionError as error:
            raise AssertionError(f"with {pages} pages of room: {error}\n{results}") from None
        if is_done and results[0].code < 2 and "rest." not in said[-1]:
            break
    by_git = sum("git could not write" in it for it in said)
    print(f"\n{name}: {len(said) - 1} full disks, {by_git} of them met by git")
    assert len(said) > 1 and (by_git or name == "install")
