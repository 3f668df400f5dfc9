"""`apex test --scheduler`."""

import pytest

from experiments.suites.conftest import Shop, obeys_rules
from stand_in import StandIn
from support import GREET

pytestmark = pytest.mark.xdist_group("cluster")


def test_workers_play_every_skill_s_trials(plain, dask):
    dask.start_workers(1)
    with StandIn(obeys_rules) as server:
        shop = Shop(plain, server)
        plain.replace(GREET, "rule-b\n", "")
        plain.append("skills/farewell/SKILL.md", "Be kind.\n")
        report = shop.test("--base", "main", "--scheduler", dask.address, code=1)
    assert [(it["skill"], it["broken"]) for it in report["skills"]] == [("farewell", []), ("greet", ["b"])]
    assert "Receive client connection" in dask.logs()
