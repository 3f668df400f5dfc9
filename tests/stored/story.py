"""The work that a fixture holds, done with the real commands. Add to it whatever a version newly stores."""

import json
import shutil
import subprocess

import yaml

from apex_refinery.experiments import blind_review
from failures.capture.talk import Talk
from stand_in import StandIn
from support import PROJECT, Repo

GROUNDS = (
    "--evidence",
    "User: no prefix",
    "--root-cause",
    "Never said",
    "--patch-summary",
    "Say it",
    "--verify",
    "Ask",
)
PREFIX = {"type": "starts-with", "value": "fix: "}
DIRECTIVE = "Begin with 'fix: ' always."
# A subject that needs no server, so that its runs can be resumed anywhere.
SCRIPTED = {"kind": "command", "command": ["{python}", "-I", "-S", "model.py"], "deterministic": True}
MODEL = """import json, sys
print(json.dumps({"output": "fix: it" if "fix: " in json.load(sys.stdin)["instructions"] else "Fixed it"}))
"""
JUNIT = '<testsuite><testcase classname="greet" name="{}"><failure message="{}"/></testcase></testsuite>'
WIDGET, WIDGET_FILE = ("--site", "shop", "--id", "help"), "widgets/shop/help.yaml"
RUN = ("--yes", "--accept-no-sandbox")
SUITE = ("release-note", "--runner", "lab/runner.yaml", *RUN)
RETRY = ("retry", "--task", "Make add() return the sum", "--prompt-only", "--failure")
# Only their keys are promised.
NOT_STORED = (
    *(
        "status",
        "lint",
        "lint flows skills --profile spec",
        "check --base governed",
        "context greet",
        "doctor",
    ),
    *("experiment plan lab/stopped.yaml", "widget list --site shop", "process list", "process validate"),
    "plan greet --skill-package-path skills/greet --failure F --dry-run",
)


class Story(Repo):
    def __init__(self, root):
        super().__init__(root)
        self.answers = []
        self.unfinished = {}

    def do(self, *arguments, code=0, **options):
        answer = self.apex(*arguments, "--json", code=code, **options).json
        assert "error" not in answer, answer
        self.answers.append((arguments, answer))
        return answer

    def settings(self, **keys):
        self.write("apex.yaml", yaml.safe_dump(self.load("apex.yaml") | keys, sort_keys=False))
        self.commit("Change the settings")

    def design(self, name, **keys):
        fields = {"hypothesis": "If told, it obeys.", "runner": SCRIPTED, "cases": "cases.yaml", "rounds": 1}
        self.write(f"lab/{name}.yaml", yaml.safe_dump(fields | keys))
        self.commit("Design an experiment")
        return f"lab/{name}.yaml"

    def proposal(self, skill, failure, text):
        case = json.dumps({"id": f"case-{len(self.answers)}", "prompt": failure, "assert": [PREFIX]})
        flags = ("--failure", failure, *GROUNDS, "--regression-test", case, "--append", text)
        return self.do("improve-skill", skill, *flags)["id"]

    def ship(self, proposal, *flags):
        self.do("approve", proposal, "--yes", *flags)
        self.do("promote", proposal)
        return proposal

    def tell(self):
        with StandIn() as server:
            self.model = {"kind": "openai", "base_url": server.url, "model": "small", "retries": 0}
            for chapter in (self.govern, self.learn, self.measure, self.decide, self.take_back, self.deploy):
                chapter()
            self.work_on_a_branch()
            self.leave_unfinished()
        return self

    def govern(self):
        self.write("skills/greet/notes/crème.md", "Crème brûlée, 日本語.\r\n")
        self.write(
            "13_skills/active/SKILL_triage.yaml", "id: SKILL-triage\nname: triage\npurpose: Sort reports.\n"
        )
        self.write(
            "13_skills/skill_refinery/improvement_proposals/by-hand.yaml",
            "id: by-hand\nnote: Kept by hand.\n",
        )
        self.commit("Keep some things by hand")
        self.do(
            "init",
            "--name",
            "atlas",
            "--install-from",
            "apex-refinery @ git+https://example.com/apex@0123abc",
        )
        self.git("tag", "governed")
        self.remove("42_context_compiler")
        self.commit("Lose a script")
        self.do("init")
        row = "{kind: runbook, folder: runbooks, schema: runbooks.schema.json, registry: runbooks.registry.yaml}"
        self.append("18_registry/catalog.yaml", f"\n  - {row}\n")
        self.write("runbooks.schema.json", '{"required": ["title"]}\n')
        self.write("runbooks/outage.yaml", "id: RUN-outage\ntitle: When the shop is down\n")
        self.append("14_templates/records/lesson.yaml.j2", "{# An edit of our own. #}\n")
        self.do("sync", "--write")
        self.commit("Add a kind")
        self.do("init", "--upgrade", "--install-from", "apex-refinery @ git+https://example.com/apex@4567def")
        shutil.copytree(PROJECT / "examples/processes", self.root / "flows")
        self.append("skills/farewell/SKILL.md", "\nWave.\n")
        self.write("lab/model.py", MODEL)
        cases = [{"id": f"c{n}", "prompt": f"Bug {n} is gone.", "assert": [PREFIX]} for n in range(6)]
        self.write("lab/cases.yaml", yaml.safe_dump({"schema_version": 1, "cases": cases}))
        self.commit("Add a process and cases, and edit a skill")
        self.do("record", "--all", "--reason", "Edited directly")

    def learn(self):
        self.do("improve-skill", "greet", "--mistake-only", "--failure", "Said: “héllo” | <b>\n- twice")
        self.do("memory", "greet", "--save", "Ask first", "--what", "It guessed a name", "--learned", "Ask")
        self.do("memory", "--save", "Ports clash", "--what", "Two servers took one port", "--local")
        self.do("cases", "add", "greet", "--id", "polite", "--prompt", "Hello", "--assert", "icontains:fix")
        for name, message in (("filed", "No name"), ("waiting", "Too curt"), ("dismissed", "A flaky clock")):
            self.write("junit.xml", JUNIT.format(name, message))
            self.do("capture", "junit.xml", "--dry-run")
            self.do("capture", "junit.xml", "--skill", "greet")
            (id,) = (it["id"] for it in self.do("capture", "--inbox")["mistakes"] if message in it["text"])
            if name != "waiting":
                self.do("capture", *(("--file", id, "--yes") if name == "filed" else ("--dismiss", id)))
        self.remove("junit.xml")

    def measure(self):
        self.proven = self.proposal("commit-message", "Left out the prefix", DIRECTIVE)
        variants = {"B": {"proposal": self.proven}, "C": {"append": "Be brief."}}
        file = self.design("prefix", subject="commit-message", runner=self.model, variants=variants, rounds=5)
        id = self.do("experiment", "run", file, "--yes", "--keep-transcripts")["id"]
        self.rate(id, 1)
        blind_review.file_review(self.root, id, print)
        self.rate(id, 2)
        self.unfinished["review"] = id
        self.do("experiment", "select", id, "B", "--reason", "It won")
        file = self.design("farewell", subject="farewell", runner=self.model)
        self.do("refine", "farewell", "--experiment", file, "--yes")
        caller = (
            "refine",
            "greet",
            "--experiment",
            self.design("greet", subject="greet", runner=self.model),
            "--yes",
        )
        self.do(*caller, "--proposer", "caller", code=None)
        self.do(*caller, "--directive", "Be warm.", code=None)
        self.do(*caller, "--finish", code=None)

    def rate(self, id, number):
        """What the review page does."""
        seal = blind_review.sheet(self.root, id, number, print).seal
        blind_review.store_pick(self.root, id, blind_review.Pick(number, seal, "1", "Clearer"), print)

    def decide(self):
        key = self.root.parent / "key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key], check=True)
        self.write(
            ".allowed_signers", f"{self.git('config', 'user.email')} {key.with_suffix('.pub').read_text()}"
        )
        self.settings(
            policies={"commit-message": {"level": "evidence", "allowed_signers": ".allowed_signers"}}
        )
        self.git("tag", "signing")
        self.ship(self.proven, "--key", key, "--reason", "The trials agree")
        self.do(
            "reject", self.proposal("greet", "Was dull", "Tell a joke."), "--yes", "--reason", "Not our tone"
        )
        draft = self.do("improve-skill", "greet", "--failure", "Was slow")["id"]
        self.do("improve-skill", "greet", "--supersedes", draft, "--root-cause", "Too long")

    def take_back(self):
        self.do("rollback", self.ship(self.proposal("greet", "Was cold", "Smile.")), "--reason", "It grated")
        private = self.do("improve-skill", "greet", "--mistake-only", "--failure", "Named a customer")
        self.do("redact", private["id"], "--reason", "Private")
        unwanted = self.do("improve-skill", "farewell", "--failure", "Filed in error")
        self.git("revert", "--no-edit", unwanted["commit"])
        self.do("sync", "--write", "--commit")

    def deploy(self):
        self.write(WIDGET_FILE, "title: Help\nconfig:\n  instructions: Be brief.\n")
        self.commit("Add a widget")
        self.do("widget", "adopt", *WIDGET)
        self.do(
            "widget", "patch-instructions", *WIDGET, "--instructions-file", "-", "--yes", stdin="Be kind.\n"
        )
        self.replace(WIDGET_FILE, "Be kind.", "Be rude.")
        self.do("widget", "restore", *WIDGET, "--yes")
        variants, answers = (
            {"B": {"path": "../flows/variants/sourced.yaml"}},
            {"editorial-review": {"mode": "grouped"}},
        )
        self.write("lab/topic.yaml", yaml.safe_dump([{"id": "tides", "prompt": "Tides", "assert": [PREFIX]}]))
        self.process = {
            "subject": "briefing",
            "variants": variants,
            "cases": "topic.yaml",
            "interactions": answers,
        }
        file = self.design("briefing", **self.process, runner=self.model)
        id = self.do("experiment", "run", file, "--yes")["id"]
        for bundle in self.do("experiment", "answer")["bundles"]:
            pairs = (f"{item['label']}=approve" for item in bundle["items"])
            self.do("experiment", "answer", bundle["id"], *pairs, "--no-resume")
        self.do("experiment", "run", id, "--yes", code=None)

    def work_on_a_branch(self):
        skill, evals = "skills/release-note/SKILL.md", "skills/release-note/evals/cases.yaml"
        body = f"Read [the style](../../shared/style.md).\n\n{DIRECTIVE}\n"
        self.write(skill, f"---\nname: release-note\ndescription: Writes a release note.\n---\n{body}")
        self.write("shared/style.md", "Use plain words.\n")
        cases = [{"id": "prefix", "prompt": "A crash is gone.", "assert": [PREFIX]}]
        cases += [{"id": "known", "prompt": "Sign it.", "assert": [{"type": "contains", "value": "Signed"}]}]
        self.write(evals, yaml.safe_dump(cases))
        self.write("lab/runner.yaml", yaml.safe_dump({"runner": SCRIPTED}))
        self.commit("Add a skill with cases and a shared file")
        self.do("record", "--all", "--reason", "A new skill")
        self.git("switch", "-qc", "shorter")
        self.append(skill, "\nKeep it short.\n")
        self.do("test", *SUITE, "--base", "main")
        self.do("prove", *SUITE, "--reason", "Notes ran long")
        self.do("approve", "release-note", "--yes")
        self.git("switch", "-q", "main")
        self.git("merge", "-q", "shorter")
        self.do("test", *SUITE, "--accept", code=None)
        self.do("ablate", *SUITE)
        self.unfinished["suite"] = SUITE
        drafted = json.dumps([{"prompt": "Totals were off.", "assert": [PREFIX]}])
        self.unfinished["draft"] = self.do("cases", "draft", *SUITE, "--from", "-", stdin=drafted)["draft"]
        Talk(self.root / "talk.jsonl").corrected("Ada has a name, you know.", folder="skills/greet")
        self.unfinished["doubtful"] = self.do("capture", "talk.jsonl", "--doubtful")["doubtful"][0]["id"]
        self.remove("talk.jsonl")
        self.do("process", "bind", "flows/refund.bpmn")
        self.remove("flows/refund.bindings.yaml")

    def leave_unfinished(self):
        self.do("install", "claude-code")
        self.commit("Wire an agent")
        self.unfinished["promoted"] = self.ship(self.proposal("farewell", "Left abruptly", "Say thank you."))
        self.unfinished["approved"] = self.proposal("greet", "Forgot the name", "Use their name.")
        self.do("approve", self.unfinished["approved"], "--yes")
        file = self.design("stopped", subject="greet", variants={"B": {"append": DIRECTIVE}})
        self.unfinished["run"] = self.do("experiment", "run", file, *RUN, "--max-trials", "8", code=1)["id"]
        file = self.design("model", subject="greet", variants={"B": {"append": DIRECTIVE}}, runner=self.model)
        self.unfinished["on a model"] = self.do(
            "experiment", "run", file, "--yes", "--max-trials", "2", code=1
        )["id"]
        self.unfinished["waiting"] = self.do("experiment", "run", self.design("waits", **self.process), *RUN)[
            "id"
        ]
        self.unfinished["refine"] = [
            "refine",
            "farewell",
            "--experiment",
            self.design("open", subject="farewell"),
            *RUN,
        ]
        self.do(*self.unfinished["refine"], "--proposer", "caller", code=None)
        self.do(*self.unfinished["refine"], "--directive", "Be warm.", code=None)
        self.do(*RETRY, "AssertionError: 1 != 3")
        self.unfinished["retry"] = RETRY

    def looks(self):
        """What the reading commands say, for a later version to say too."""
        self.answers, done = [], self.answers
        for kind in [it["kind"] for it in self.load("18_registry/catalog.yaml")["kinds"]]:
            for item in self.do("list", kind)["items"]:
                if kind not in ("change", "evidence_packet", "command"):
                    self.do("show", item["id"] if kind != "skill" else item["path"])
                if kind == "experiment":
                    self.do("experiment", "report", item["id"])
        for skill in ("greet", "farewell", "commit-message", "help", "briefing", "release-note"):
            for command in (("why",), ("memory",), ("cases", "list")):
                self.do(*command, skill)
        self.do(
            "why", f"commit-message:{self.read('plugins/git/skills/commit-message/SKILL.md').count(chr(10))}"
        )
        self.do("why", "release-note:7")
        self.do("memory", "--search", "port")
        self.do("capture", "--inbox")
        for command in (("list",), ("answer",), ("status", self.unfinished["run"])):
            self.do("experiment", *command, code=None)
        self.do("widget", "show", *WIDGET)
        self.do("process", "show", "briefing")
        looks, self.answers = self.answers, [*done, *self.answers]
        for line in NOT_STORED:
            self.do(*line.split(), code=None)
        return looks
