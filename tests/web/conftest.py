import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
import yaml

from experiments.test_proofs import Team
from stand_in import StandIn
from support import GREET, Repo
from web.launching import CHROMIUM, chromium, launched

HOSTILE = (
    '<img src=x onerror="document.title=1"></pre><script>document.title=1</script>\u202eevil\x1b[2J\u200b'
)
HEBREW = "תיקון הבאג של Docker בשרת"
CONTENT = ["--evidence", "Seen", "--root-cause", "Unsaid", "--patch-summary", "Say it"]
CONTENT += ["--regression-test", "Ask again", "--verify", "Read it"]
needs_ssh = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="no ssh-keygen on PATH")
DIRECTIVE = "Begin with 'fix: ' always."


def answer(request):
    said = "fix: it" if "fix: " in request.system else "Took care" if "care" in request.system else "Fixed it"
    return said + {"Fix bug 1": f" {HOSTILE}", "Fix bug 2": " and more" * 400 + " THE END"}.get(
        request.prompt, f" {HEBREW}" * (request.prompt == "Fix bug 7")
    )


def set_policy(repo, **policy):
    repo.write("apex.yaml", yaml.safe_dump(repo.load("apex.yaml") | {"policy": policy}))
    repo.commit()


def require_signatures(repo, key, level):
    """Returns a function that tells git about the key."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key], check=True)
    repo.write("signers", f"tests@example.com {key.with_suffix('.pub').read_text()}")
    set_policy(repo, level=level, allowed_signers="signers")
    return lambda: (repo.git("config", "gpg.format", "ssh"), repo.git("config", "user.signingKey", str(key)))


class Study(NamedTuple):
    repo: Repo
    id: str
    proposal: str
    hostile: str = HOSTILE

    @property
    def path(self):
        return f"experiments/{self.id}"

    def report(self, *flags, **options):
        return self.repo.apex("experiment", "report", self.id, *flags, **options)

    def run_again(self, *flags, cases=8, answer=answer, **changes):
        check = [{"type": "starts-with", "value": "fix: "}]
        listed = [{"id": f"c{n}", "prompt": f"Fix bug {n}", "assert": check} for n in range(cases)]
        self.repo.write("lab/cases.yaml", yaml.safe_dump(listed))
        with StandIn(answer) as model:
            design = {
                "subject": "commit-message",
                "hypothesis": "If the skill names the <b>prefix</b> | more [messages](x) carry it.",
                "runner": {"kind": "openai", "base_url": model.url, "model": "small", "retries": 0},
                "variants": {"directive": {"proposal": self.proposal}, "placebo": {"append": "Take care."}},
                "cases": "cases.yaml",
                "rounds": 2,
                "rounds_reason": "Quick",
            }
            self.repo.write("lab/experiment.yaml", yaml.safe_dump(design | changes))
            ran = self.repo.apex(
                "experiment", "run", "lab/experiment.yaml", "--yes", "--json", *flags, code=None
            )
        assert "id" in ran.json, ran.out + ran.err
        self.repo.commit()
        return self._replace(id=ran.json["id"])


@pytest.fixture(scope="session")
def _study(_governed, tmp_path_factory):
    repo = _governed.copy(tmp_path_factory.mktemp("study") / "atlas")
    content = [
        "--evidence",
        HOSTILE,
        "--root-cause",
        "It is never named",
        "--patch-summary",
        "Name the prefix",
    ]
    content += ["--regression-test", "c0", "--verify", "Run the experiment", "--append", DIRECTIVE]
    return Study(repo, "", repo.propose("No prefix", *content, target="commit-message")["id"]).run_again()


@pytest.fixture
def study(_study, tmp_path):
    """A proposal, and an experiment that it won against the baseline and a placebo."""
    return _study._replace(repo=_study.repo.copy(tmp_path / "atlas"))


@pytest.fixture
def site(study):
    with launched(study.repo.root) as running:
        yield running


@pytest.fixture(scope="session")
def _proven(tmp_path_factory):
    folder, team = tmp_path_factory.mktemp("proven"), Team()
    with StandIn(team.answer) as model:
        repo = team.set_up(folder / "r", model, "--light")
        repo.git("switch", "-q", "main")
        require_signatures(repo, folder / "key", "evidence")()
        repo.git("switch", "-qC", "edit")
        repo.append(GREET, "rule-c\n")
        repo.apex("cases", "add", "greet", "--prompt", "rule-c", "--assert", "contains:did")
        repo.remove("skills/farewell")
        with ThreadPoolExecutor() as elsewhere:  # Playwright's event loop may hold this thread.
            assert elsewhere.submit(team.prove, code=1, reason="Tidy up").result()["greet"] == "fixed"
    return repo


@pytest.fixture
def proven(_proven, tmp_path):
    """A fix and a deletion that `apex prove` filed, under the evidence policy with signed approvals."""
    return _proven.copy(tmp_path / "proven")


def approvals(repo):
    return [repo.load(it) for it in repo.glob("**/APR-*.yaml")]


def branch_errors(repo):
    return [it for it in repo.findings("--base", "main") if it["severity"] == "error"]


# Playwright keeps an event loop running in this thread, which would stop other modules' `asyncio.run`.
@pytest.fixture(scope="module")
def _browser():
    if CHROMIUM is None:
        pytest.skip("no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(_browser):
    """It must end with no script error, no breach of the content policy and no request to elsewhere."""
    page, problems = _browser.new_page(), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda said: "Content Security" in said.text and problems.append(said.text))
    page.on(
        "request", lambda it: it.url.startswith(("http://127.0.0.1:", "file:")) or problems.append(it.url)
    )
    yield page
    page.close()
    assert problems == []
