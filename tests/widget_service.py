"""A widget service over HTTP on loopback, with streamed replies, and a repository that talks to one."""

import hashlib
import json
import subprocess
import sys
import time
from urllib.parse import unquote

import yaml

from loopback import Handler, Loopback
from support import Repo

TOKEN = "open-sesame-4711"
DIRECTIVE = "Begin with 'fix: '."
HELP = ("--site", "shop", "--id", "help")


class Service(Loopback):
    def __init__(self, store):
        self.serve(store)
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.port}/api"

    def serve(self, store):
        self.store, self.stream = store, None
        self.before_patch = self.on_patch = lambda: None


def _tag(config):
    return f'"{hashlib.sha256(json.dumps(config).encode()).hexdigest()}"'


class _Handler(Handler):
    def answer(self):
        store = self.server.owner.store
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        _, _, _, site, _, id, *_ = [*map(unquote, self.path.split("?")[0].split("/")), None]
        store.note(self.command, path=self.path, body=body)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send(401, {"error": {"message": f"{self.headers['Authorization'][7:]} is unknown"}})
        if self.command == store.load().get("fails"):
            return self.send(
                store.load().get("status", 500),
                {"error": {"message": f"down, {TOKEN}"}},
                Location="/api/moved",
            )
        if self.command == "POST":
            return self.play(
                store.reply(id, body["conversation"], body.get("model"), body.get("instructions"))
            )
        if self.command == "PATCH":
            return self.patch(store, site, id, body)
        widgets = store.seen_from(site)
        found = next((it for it in widgets if it["id"] == id), None)
        return (
            self.send(200, found, ETag=_tag(found["config"])) if id else self.send(200, {"widgets": widgets})
        )

    do_GET = do_POST = do_PATCH = answer

    def patch(self, store, owner, storage_id, body):
        owned = (it for it in store.load()["widgets"] if (it["site"] or "system-wide") == owner)
        widget = next((it for it in owned if it["storageId"] == storage_id), None)
        if widget is None or self.headers["If-Match"] not in (None, _tag(widget["config"])):
            return self.send(412 if widget else 404, {})
        self.server.owner.before_patch()
        store.change(widget["id"], body["config"], store.load().get("replaces"))
        self.server.owner.on_patch()
        return self.send(200, {})

    def play(self, reply):
        events = "".join(f"data: {json.dumps({'delta': it}, ensure_ascii=False)}\n\n" for it in reply)
        data = (self.server.owner.stream or f": hello\n\n{events}data: [DONE]\n\n").encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        # Pieces of an odd size cut events, and characters, in two.
        for piece in [data[at : at + 37] for at in range(0, len(data), 37)]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.close_connection = True
        if not self.server.owner.store.load().get("drops"):
            self.wfile.write(b"0\r\n\r\n")

    def send(self, status, document, **headers):
        self.reply(status, {"Content-Type": "application/json", **headers}, json.dumps(document))


class Site(Repo):
    """A governed repository with one environment, `prod`."""

    store = service = None

    def settings(self, **keys):
        self.write("apex.yaml", yaml.safe_dump(self.load("apex.yaml") | keys, sort_keys=False))
        self.commit("Set the rules")

    def environment(self, **options):
        stated = self.load("apex.yaml").get("widgets", {}).get("environments", {}).get("prod", {})
        self.settings(widgets={"environments": {"prod": stated | options}})

    def widget(self, verb, *flags, at=HELP, **options):
        return self.apex("widget", verb, *at, *flags, "--json", **options).json

    def play(self, *flags, body="Hi", **options):
        turns = json.dumps([{"role": "user", "body": body}])
        return self.widget("play", "--conversation", "-", *flags, stdin=turns, **options)

    def patch(self, text, *flags, **options):
        return self.widget(
            "patch-instructions", "--instructions-file", "-", "--yes", *flags, stdin=text, **options
        )

    def approved(self, text=DIRECTIVE):
        grounds = ("--evidence", "E", "--root-cause", "R", "--patch-summary", "P", "--verify", "V")
        id = self.propose(
            "No prefix", *grounds, "--no-regression-test", "N", "--append", text, target="help"
        )["id"]
        self.apex("approve", id, "--yes")
        return id

    def design(self, cases=2, **keys):
        check = {"type": "starts-with", "value": "fix: "}
        listed = [
            {"id": f"c{n}", "conversation": ["Hello", f"Bug {n}"], "assert": [check]} for n in range(cases)
        ]
        (self.root.parent / "cases.yaml").write_text(yaml.safe_dump(listed))
        design = {"subject": "help", "hypothesis": "If told, it obeys.", "cases": "cases.yaml"}
        file = self.root.parent / "experiment.yaml"
        file.write_text(yaml.safe_dump(design | {"variants": {"B": {"append": DIRECTIVE}}} | keys))
        return file

    def start(self, *arguments):
        command = [sys.executable, "-m", "apex_refinery", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.root, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def recorded_patches(self):
        changes = map(self.load, self.glob("18_registry/changes/*.yaml"))
        return sorted((row for it in changes for row in it.get("patches", ())), key=lambda row: row["at"])

    def holds(self, text):
        return [it for it in self.root.rglob("*") if it.is_file() and text.encode() in it.read_bytes()]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
