import html
import re

from support import GREET
from web.conftest import CONTENT, needs_ssh, set_policy
from web.launching import launched


def status(repo, id):
    return next(
        it["status"] for it in repo.apex("list", "proposals", "--json").json["items"] if it["id"] == id
    )


def approve(site, id, status=200, **form):
    return site.post(
        f"proposals/{id}/approve", status, **{"seal": site.get(f"proposals/{id}").seal} | form
    ).main


def test_a_proposal_shows_its_growth_and_the_plugin_version(study, site):
    repo, path = study.repo, "plugins/git/skills/commit-message/SKILL.md"
    repo.write("plugins/git/.claude-plugin/plugin.json", '{"name": "git", "version": "1.2.0"}\n')
    repo.commit()
    repo.replace(path, "description:", "allowed-tools: Bash\ndescription:")
    id = repo.propose("Cannot run git", *CONTENT, "--from-worktree", target="commit-message")["id"]
    repo.git("restore", path)
    shown = site.get(f"proposals/{id}").main
    assert "Bash" in shown.partition("It grows in capability")[2].partition("</ul>")[0]
    assert "1.2.0 → <b>1.2.1</b>" in shown and "No experiment has tried" in shown


def test_an_approval_holds_only_for_what_was_shown(study, site):
    seal = site.get(f"proposals/{study.proposal}").seal
    study.run_again(rounds=1)
    refused = approve(site, study.proposal, 409, seal=seal, reason="Kept for <me>")
    assert "changed while you were looking" in refused and "Kept for &lt;me&gt;" in refused
    approve(site, study.proposal, 409, seal="")
    site.post(f"proposals/{study.proposal}/approve", 400)
    assert status(study.repo, study.proposal) == "open"


def test_the_page_follows_the_policy(study, site):
    id = study.repo.propose("Forgot the name", *CONTENT, "--append", "Use the name.")["id"]
    set_policy(study.repo, level="approval", distinct_approver=True)
    assert "You cannot approve" in approve(site, id, 409, override="Even so")
    set_policy(study.repo, level="evidence")
    assert "Override and approve" in approve(site, id, 409)
    assert status(study.repo, id) == "open"
    assert "by override" in approve(site, id, override="It is urgent")
    study.repo.apex("promote", id)
    history = site.get("history", skill="skills/greet").main
    assert "It is urgent" in history and "Use the name." in study.repo.read(GREET)


def test_a_draft_cannot_be_approved_and_a_rejection_needs_its_reason(study, site):
    id = study.repo.propose("Only a hunch")["id"]
    shown = site.get(f"proposals/{id}").main
    assert "You cannot approve it now" in shown and "no edit yet" in shown
    site.post(f"proposals/{id}/reject", 400, seal="", objection=" ")
    site.post(f"proposals/{id}/reject", seal="", objection="Not a real failure")
    assert status(study.repo, id) == "rejected"
    assert "Not a real failure" in study.repo.apex("memory", "greet").out


def test_a_win_that_breaks_a_case_is_not_shown_as_plain_good(study, site):
    def answer(request):
        return "fix: it" if ("fix: " in request.system) != request.prompt.endswith(" 3") else "Fixed it"

    edit = "--append", "Start with 'fix: '."
    id = study.repo.propose("Again", *CONTENT, *edit, target="commit-message")["id"]
    broken = study.run_again(cases=14, rounds=5, answer=answer, variants={"B": {"proposal": id}})
    shown = site.get(f"proposals/{id}").main
    assert "<b>Better</b>" in shown and "verdict stack good" not in shown
    assert (
        "It broke <b>c3</b>, from 5 of 5 to 0 of 5"
        in shown.partition('aria-label="Approve"')[2].partition("<button")[0]
    )
    shown = site.get(broken.path).main
    assert 'class="verdict warn"' in shown and "B broke 1 case" in shown


def test_an_experiment_graded_by_people_shows_their_ratings(study, site):
    graded = study.run_again(grading="human", rounds=1, cases=2)
    assert "no rating is filed yet" in site.get(f"proposals/{study.proposal}").main
    assert "graded by people" in site.get().main
    seal = site.get(f"{graded.path}/blind/1").seal
    site.post(f"{graded.path}/reviews", number=1, seal=seal, choice="tie")
    shown = site.get(f"proposals/{study.proposal}").main
    assert "People gave 1 rating: A 0, directive 0, placebo 0, tie 1" in shown and "0 of 0" not in shown
    assert "graded by people" not in site.get().main


def test_a_run_with_no_checks_does_not_claim_that_nothing_broke(study, site):
    id = study.repo.propose("Again", *CONTENT, "--append", "Be brief.", target="commit-message")["id"]
    study.run_again(grading="human", rounds=1, cases=2, variants={"B": {"proposal": id}})
    shown = site.get(f"proposals/{id}").main
    assert "2 cases ran for up to 1 round, with no checks" in shown and "not known, as no check ran" in shown


def test_what_was_typed_comes_back_unchanged(study, site):
    typed = "\nOne <b>\nمی\u200cروم\u200b\ttwo \\r"
    for form, field in (("approve", "reason"), ("approve", "override")):
        sent = {"seal": "old", field: typed.replace("\n", "\r\n")}
        refused = site.post(f"proposals/{study.proposal}/{form}", 409, **sent).main
        assert html.unescape(re.search(r"(?s)<textarea[^>]*>\n(.*?)</textarea>", refused)[1]) == typed
    refused = site.post(f"{study.path}/blind/1", 409, seal="old", choice="tie", comment=typed).main
    assert html.unescape(re.search(r"(?s)<textarea[^>]*>\n(.*?)</textarea>", refused)[1]) == typed
    assert "checked" not in refused


def test_every_decision_stays_on_the_page_with_its_reason(study, site):
    id, path = study.proposal, f"proposals/{study.proposal}"
    assert "--reason" not in site.post(f"{path}/reject", 400, seal="", objection="").main
    site.post(f"{path}/reject", seal="", objection="Too blunt")
    assert "Too blunt" in site.get(path).main.partition('id="edit"')[0]
    assert "Why it was rejected: Too blunt" in site.get("proposals").main
    assert "--override" not in approve(site, id, 409)
    approve(site, id, override="Blunt is fine")
    study.repo.apex("promote", id)
    study.repo.apex("rollback", id, "--reason", why := "It broke releases.\n" + "Long. " * 200 + "End")
    shown = site.get(path).main
    log = shown.partition("Decisions so far")[2].partition("</ol>")[0]
    assert re.findall(r'"badge \w+">([^<]+)|"lines">([^<]+)', log) == [
        *[("rejected", ""), ("overruled", ""), ("", "Too blunt")],
        *[("approved", ""), ("override", ""), ("", "Blunt is fine")],
        *[("promoted", ""), ("rolled back", ""), ("", why)],
    ]
    assert "It broke releases" in shown.partition("Before you approve")[2].partition("<button")[0]


def test_the_queue_gives_a_proposal_the_title_and_state_of_its_page(study, site):
    assert "1 thing needs you" in site.get().main
    study.repo.append("plugins/git/skills/commit-message/SKILL.md", "More.\n")
    queue = site.get("proposals").main
    assert ">Name the prefix</a>" in queue and 'data-row="stale"' in queue
    assert (
        '<h1>Name the prefix <span class="badge warn">stale'
        in site.get(f"proposals/{study.proposal}/approve").main
    )
    assert "Nothing needs you" in site.get().main and "1 stale proposal" in site.get().main
    assert 'value="stale" checked' in site.get("proposals", show="stale").main
    [row] = study.repo.apex("list", "--status", "stale", "--json").json["items"]
    assert (row["id"], row["status"], row["stale"]) == (study.proposal, "open", True)
    assert (
        "open (stale)" in study.repo.apex("list").out and "1 open (1 stale)" in study.repo.apex("status").out
    )


@needs_ssh
def test_a_proven_proposal_is_stale_everywhere_once_its_edit_is_gone(proven):
    assert proven.apex("list", "--status", "stale", "--json").json["items"] == []
    proven.replace(GREET, "rule-c\n", "")
    [row] = proven.apex("list", "--status", "stale", "--json").json["items"]
    assert "no longer holds" in proven.apex("show", row["id"], "--json").json["about"]["stale"]
    with launched(proven.root) as site:
        assert "1 stale proposal" in site.get().main
        assert "cannot approve" in site.get(f"proposals/{row['id']}").main


def test_an_edit_with_no_proposal_is_approved_on_the_page(study, site):
    study.repo.append(GREET, "Smile.\n")
    refused = site.post("edit?path=skills/greet", 400, seal="", reason="My words").main
    assert "No edit of" in refused and "My words" in refused
    study.repo.git("stash", "-q"), set_policy(study.repo, level="approval"), study.repo.git("stash", "pop")
    assert "Direct edit of greet" in site.get().main
    shown = site.get("edit", path="skills/greet")
    assert "Smile." in shown.main
    assert "Kept" in site.post("edit?path=skills/greet", 409, seal="old", reason="Kept").main
    assert "apex record skills/greet" in site.post("edit?path=skills/greet", seal=shown.seal).main
    study.repo.apex("record", "greet", "--reason", "Friendlier")
    assert "Direct edit" not in site.get().main
