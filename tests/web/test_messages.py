"""What the page says when an operation refuses, or a run cannot go on."""

import ast
import html
import re

from apex_refinery.web.messages import REWORDINGS
from stand_in import StandIn
from support import PROJECT, posix_only


def alert(page):
    return html.unescape(re.sub("<[^>]+>", "", re.search(r'(?s)role="alert">(.*?)</div>', page.main)[1]))


def test_every_reworded_phrase_is_still_in_some_message():
    paths = (it for it in (PROJECT / "25_automation/apex_refinery").rglob("*.py") if it.parent.name != "web")
    nodes = (node for it in paths for node in ast.walk(ast.parse(it.read_bytes())))
    source = "".join(str(it.value) for it in nodes if isinstance(it, ast.Constant))
    assert [it for it in REWORDINGS if it not in source] == []


@posix_only
def test_a_refused_commit_keeps_its_remedy_and_loses_the_flag(study, site):
    path = f"proposals/{study.proposal}"
    seal = site.get(path).seal
    study.repo.hook("pre-commit", "echo 'Lint with --strict first'; exit 1")
    said = alert(site.post(f"{path}/approve", 400, seal=seal))
    assert "Lint with --strict first" in said and said.endswith("sets the message).")
    study.repo.write(".git/MERGE_HEAD", study.repo.head)
    said = alert(site.post(f"{path}/approve", 400, seal=seal))
    assert said.endswith("Finish it with git merge --continue, or abort it.")


def test_a_run_that_is_out_of_budget_gives_a_command_that_resumes_it(study, site):
    design = study.repo.read("lab/experiment.yaml")
    with StandIn(lambda request: "Done") as model:
        study.repo.write("lab/again.yaml", re.sub(r"http://\S+", model.url, design))
        flags = "--max-tokens", "1500", "--yes", "--json"
        id = study.repo.apex("experiment", "run", "lab/again.yaml", *flags, code=1).json["id"]
        shown = site.get(f"experiments/{id}").main
        [command] = re.findall(r'resumes it: <code class="command">apex ([^<]+)', shown)
        assert "Out of budget" in shown and command.endswith("--max-tokens N")
        study.repo.apex(*command.split()[:-1], "1000000", "--yes", code=None)
    assert 'aria-label="Verdict"' in site.get(f"experiments/{id}").main
