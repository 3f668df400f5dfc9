"""Whatever changes a widget. The service keeps its state in a file, so every promise covers it too."""

from apex_refinery.widgets.widget import fingerprint
from durability.jobs.runs import states
from durability.jobs.table import command, job, stepwise
from durability.promises import Spending
from widget_helper import PROMPT
from widget_service import HELP

PATCH = ("widget", "patch-instructions", *HELP, "--instructions-file", "-", "--yes")


def _has_no_drift(site):
    def holds():
        shown = site.widget("show", code=None)
        assert shown["state"] == "accepted", shown

    return holds


@job("widget adopt")
def _(served):
    return stepwise(served, "widget", "adopt", *HELP)


@job("widget restore")
def _(adopted):
    adopted.store.change("help", {"instructions": "Changed by hand."})
    return stepwise(adopted, "widget", "restore", *HELP, "--yes")


@job("widget patch-instructions")
def _(adopted):
    return stepwise(
        adopted, *PATCH, stdin="Be kind.", makes_several_changes=True, holds=_has_no_drift(adopted)
    )


@job("widget adopt, over drift", points=0)
def _(adopted):
    adopted.store.change("help", {"instructions": "Changed by hand."})
    return stepwise(adopted, "widget", "adopt", *HELP)


@job("widget patch-instructions, a file", points=0)
def _(site):
    site.write("widgets/shop/help.yaml", "config:\n  instructions: Be brief.\n")
    site.commit()
    site.widget("adopt")
    return stepwise(site, *PATCH, stdin="Be kind.", makes_several_changes=True, holds=_has_no_drift(site))


@job("promote, a widget", points=0)
def _(adopted):
    return command(adopted, "promote", adopted.approved())


@job("rollback, a widget", points=0)
def _(adopted):
    adopted.apex("promote", proposal := adopted.approved())
    return command(adopted, "rollback", proposal, "--reason", "No")


@job("experiment run, live on a widget", points=2)
def _(adopted):
    store = adopted.store
    file = adopted.design(cases=1, rounds=1, side_effects="live", concurrency=1)

    def is_restored_and_recorded():
        assert store.config()["instructions"] == PROMPT, "a variant is still deployed"
        recorded = iter([it["after"] for it in adopted.recorded_patches()])
        # A patch is noted before it is sent, so the record may hold one more.
        sent = [fingerprint(it["body"]["config"]["instructions"]) for it in store.calls("PATCH")]
        assert all(it in recorded for it in sent), "a patch is in no record"

    return stepwise(
        adopted,
        *("experiment", "run", file, "--yes", "--allow-live"),
        makes_several_changes=True,
        records_each_try=True,
        result=states(adopted),
        holds=is_restored_and_recorded,
        spending=Spending(lambda: len(store.calls("POST")) // 2),  # A trial has two turns.
    )
