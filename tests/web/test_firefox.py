import asyncio

import pytest

from web.conftest import approvals, branch_errors, needs_ssh
from web.firefox import ENTER, FIREFOX, firefox
from web.launching import LEFT_OF, launched

pytestmark = [
    pytest.mark.skipif(FIREFOX is None, reason="no firefox-esr or firefox on PATH"),
    pytest.mark.xdist_group("browser"),
]


@needs_ssh
def test_a_blind_pick_and_a_proven_fix_that_is_signed_under_the_evidence_policy(
    study, site, proven, tmp_path
):
    """One journey, because starting Firefox costs more than all its steps."""
    proven.git("config", "gpg.format", "openpgp")

    async def journey(other):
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

            await tab.goto(other.url)
            await tab.type(f"j{ENTER}")
            await tab.until("document.querySelector('[name=reason]')")
            address = await tab.value("location.href")
            await tab.click("[name=reason]")
            await tab.type(f"One{ENTER}two")
            await tab.click("[aria-label=Approve] button")
            await tab.until("document.querySelector('[role=alert]')")
            assert await tab.value("location.href") == address
            proven.git("config", "gpg.format", "ssh")
            await tab.click("[aria-label=Approve] button")
            await tab.until("document.body.innerText.includes('Approved, signed')")
            assert tab.errors == []

    with launched(proven.root) as other:
        asyncio.run(journey(other))
    assert [(it["reason"], bool(it["signature"])) for it in approvals(proven)] == [("One\ntwo", True)]
    assert not any("greet" in it["path"] for it in branch_errors(proven))
