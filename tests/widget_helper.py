"""A widget service kept in one JSON file, and the helper command that fronts it."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

PROMPT = "You help customers.\nBe brief."


def first_state():
    def widget(id, title, site):
        config = {"instructions": PROMPT, "model": "own-model", "temperature": 0.2}
        return {"id": id, "title": title, "storageId": f"st-{id}", "site": site, "config": config}

    return {
        "widgets": [
            widget("help", "Help | Desk", "shop"),
            widget("faq", "FAQ", None),
            widget("x", "X", "blog"),
        ]
    }


class Store:
    """`store.json` holds the widgets and the faults to act out. Calls are appended to `calls.jsonl`."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def load(self):
        return json.loads((self.folder / "store.json").read_text())

    def save(self, state):
        (temporary := self.folder / f"{os.getpid()}-{time.monotonic_ns()}").write_text(json.dumps(state))
        temporary.replace(self.folder / "store.json")

    def set(self, **faults):
        self.save(self.load() | faults)

    def seen_from(self, site):
        return [it for it in self.load()["widgets"] if it["site"] in (site, None)]

    def config(self, id="help"):
        return next(it for it in self.load()["widgets"] if it["id"] == id)["config"]

    def change(self, id, config, replace=False):
        state = self.load()
        widget = next(it for it in state["widgets"] if it["id"] == id)
        widget["config"] = config if replace else widget["config"] | config
        widget["config"]["instructions"] = widget["config"]["instructions"][: state.get("keeps")]
        self.save(state)

    def note(self, verb, **fields):
        with (self.folder / "calls.jsonl").open("a") as log:
            log.write(json.dumps({"verb": verb, **fields}) + "\n")

    def calls(self, verb):
        log = self.folder / "calls.jsonl"
        rows = map(json.loads, log.read_text().splitlines() if log.exists() else ())
        return [it for it in rows if it["verb"] == verb]

    def reply(self, id, conversation, model, draft):
        """It reads the instructions again after a pause, so that a patch during a play would show."""
        before = draft or self.config(id)["instructions"]
        time.sleep(self.load().get("slow", 0) if "fix: " in before else 0.01)
        text = draft or self.config(id)["instructions"]
        self.note("played", steady=text == before)
        if model == "mute":
            return ""
        return f"{'fix: ' * ('fix: ' in text)}{model or self.config(id)['model']} heard {conversation[-1]['body']}"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("verb")
    for name in ("env", "site", "id", "conversation", "model", "instructions-file"):
        parser.add_argument(f"--{name}")
    given = parser.parse_args()
    store = Store(given.folder)
    store.note(given.verb, argv=sys.argv[2:])
    widgets = store.seen_from(given.site)
    text = Path(given.instructions_file).read_bytes().decode() if given.instructions_file else None
    if given.verb == store.load().get("fails"):
        sys.exit("the database is down")
    if given.verb == "list":
        print(f"Widgets in {given.env}:")
        for it in widgets:
            print(
                f"{it['title']} | id={it['id']} | storageId={it['storageId']} | {'site' if it['site'] else 'system-wide'}"
            )
    elif given.verb == "show":
        print(json.dumps(next(it for it in widgets if it["id"] == given.id)))
    elif given.verb == "play":
        conversation = json.loads(Path(given.conversation).read_bytes())
        sys.stdout.buffer.write(f"{store.reply(given.id, conversation, given.model, text)}\n".encode())
    else:
        store.change(given.id, {"instructions": text})


if __name__ == "__main__":
    main()
