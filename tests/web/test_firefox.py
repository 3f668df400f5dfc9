import asyncio

import pytest

from web.conftest import needs_ssh, require_signatures
from web.firefox import ENTER, FIREFOX, firefox
from web.launching import LEFT_OF

pytestmark = [
    pytest.mark.skipif(FIREFOX is None, reason="no firefox-esr or firefox on PATH"),
    pytest.mark.xdist_group("browser"),
]


@needs_ssh
def test_from_a_blind_pick_to_a_signed_approval_under_the_evidence_policy(study, site, tmp_path):
    name_the_key = require_signatures(study.repo, tmp_path / "key", "evidence")

    async def journey():
        async with firefox(tmp_path / "profile") as tab:
            await tab.goto(f"{site.url}{study.path}/blind/8")
            left_of = f"word => ({LEFT_OF})(document.querySelector('.output pre'), word)"
            lefts = await tab.value(f"['בשרת', 'Docker', 'תיקון'].map({left_of})")
            assert lefts == sorted(lefts)
            await tab.type("t")
            await tab.click(".filer")
            await tab.until("document.body.innerText.includes('Filed 1 rating')")

            await tab.type("/c7")
            await tab.click("nav a")
            await tab.until("document.title.startsWith('Overview')")
            await tab.send("browsingContext.traverseHistory", context=tab.context, delta=-1)
            await tab.until("document.querySelector('#grid')")
            rows = "document.querySelectorAll('[data-row]:not([hidden])').length"
            assert await tab.value(f"[document.querySelector('#search').value, {rows}]") == ["c7", 1]

            await tab.goto(site.url)
            await tab.type(f"j{ENTER}")
            await tab.until("document.querySelector('[name=reason]')")
            await tab.click("[name=reason]")
            await tab.type(f"One{ENTER}two")
            await tab.click("[aria-label=Approve] button")
            await tab.until("document.querySelector('[role=alert]')")
            assert await tab.value("location.href") == f"{site.url}proposals/{study.proposal}"
            name_the_key()
            await tab.click("[aria-label=Approve] button")
            await tab.until("document.body.innerText.includes('Approved, signed')")
            assert tab.errors == []

    asyncio.run(journey())
    [approval] = study.repo.glob("**/APR-*.yaml")
    assert study.repo.load(approval)["reason"] == "One\ntwo"
    study.repo.apex("promote", study.proposal)
    assert study.repo.findings() == []
