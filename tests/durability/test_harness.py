"""The harness catches a careless writer."""

import os

import pytest

from durability.faults import FAULTS, FULL
from durability.jobs import operation
from durability.promises import Ordeal
from support import posix_only

pytestmark = [posix_only, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_torn_file(repo, out, tmp_path, fault):
    ordeal = Ordeal(operation(repo, lambda: (out / "a").write_text("Whole."), is_atomic=False), tmp_path)
    with pytest.raises(AssertionError, match="half written"):
        ordeal.suffer(ordeal.at("write out/a"), fault)
    assert (out / "a").read_text() == "Who"


def test_half_of_an_action(repo, out, tmp_path):
    def write():
        for name in "ab":
            with open(out / name, "w") as file:
                os.fsync(file.fileno())

    ordeal = Ordeal(operation(repo, write), tmp_path)
    assert ordeal.writes == [f"{call} out/{name}" for name in "ab" for call in ("create", "fsync", "close")]
    for nth in (2, 3, 4):
        with pytest.raises(AssertionError, match=r"out/[ab]: mode"):
            ordeal.suffer(nth, FULL)
