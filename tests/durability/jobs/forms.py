"""The forms of the review page, sent to a real server."""

from urllib.parse import urlencode

from durability.jobs.runs import calls_to, states, waiting
from durability.jobs.table import job, own_process
from support import GREET, Result
from web.launching import launched


def _form(repo, page, address, fields, **promise):
    """`page` shows the form, and gives its seal."""
    with launched(repo.root) as site:
        shown = site.send("GET", site.root + page)
    body = urlencode(fields | ({"seal": shown.seal} if 'name="seal"' in shown.text else {}))

    def send():
        with launched(repo.root) as site:
            headers = {"Origin": site.origin, "Content_Type": "application/x-www-form-urlencoded"}
            answer = site.send("POST", site.root + address, body, **headers)
        # Only aiohttp's own page for an error that nothing caught has no `main`.
        assert answer.status == 303 or answer.main, answer.text
        return Result(0 if answer.status == 303 else 2, answer.main, "")

    return own_process(repo, send, **promise)


@job("review, approve", points=0)
def _(team):
    page = f"proposals/{team.file()}"
    return _form(team, page, f"{page}/approve", {})


@job("review, reject", points=0)
def _(team):
    page = f"proposals/{team.file()}"
    return _form(team, page, f"{page}/reject", {"objection": "No"})


@job("review, approve_edit", points=0)
def _(team):
    team.rule(policy="approval")
    team.append(GREET, "Five.\n")
    return _form(team, "edit?path=skills/greet", "edit?path=skills/greet", {})


@job("review, pick")
def _(team):
    id = team.trial(team.file(), rounds=1, code=None)["id"]

    def picks():
        return len(team.load(f".git/apex/reviews/{id}.json")["ratings"])

    page = f"experiments/{id}/blind/1"
    return _form(team, page, page, {"choice": "tie", "comment": "Alike"}, is_atomic=False, result=picks)


@job("review, file_review")
def _(team):
    at = f"experiments/{team.trial(team.file(), rounds=1, code=None)['id']}"
    return _form(team, f"{at}/blind/1", f"{at}/reviews", {"number": 1, "choice": "tie"})


@job("review, answer", points=0)
def _(newsroom, model):
    bundle = waiting(newsroom, model)
    page, given = f"bundles/{bundle['id']}", {f"answer-{it['label']}": "approve" for it in bundle["items"]}
    return _form(newsroom, page, page, given, result=states(newsroom), spending=calls_to(model))
