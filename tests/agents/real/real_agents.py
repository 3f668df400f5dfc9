"""The installed agents, each with a scratch home and a dummy key, talking to a scripted model."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from apex_refinery.common import child_process

DUMMY_KEY = "dummy-key-for-the-scripted-model"
_QUIET = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "PI_OFFLINE", "DO_NOT_TRACK")


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def events(self):
        return [json.loads(line) for line in self.out.split("\n") if line.startswith("{")]


class Agent:
    """`ask` plays one headless turn, and `run` any other command line. Tests may edit `home` and `environment`."""

    program = ""
    headless = ()

    def __init__(self, installed, home, model):
        self._program, self.home = installed / self.program, home
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        # `apex` is on the path, for slash commands, hooks and MCP.
        path = os.pathsep.join([str(installed), str(Path(sys.executable).parent), os.defpath])
        git = {name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG_")}
        self.environment = {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "SHELL": "/bin/bash", **git}
        # Codex refuses to set up its helpers in a home that lies in the temporary folder.
        self.environment |= {"TMPDIR": str(home / "tmp"), **dict.fromkeys(_QUIET, "1")}
        self._connect(model.url)

    def ask(self, prompt, *flags, cwd):
        return self.run(*self.headless, *flags, cwd=cwd, stdin=prompt)

    def run(self, *arguments, cwd=None, stdin="", timeout=90):
        argv = [str(word) for word in (self._program, *arguments)]
        done = child_process.run(
            argv, timeout=timeout, cwd=cwd or self.home, env=self.environment, stdin=stdin.encode()
        )
        assert not done.timed_out, done.stdout[-2000:] + done.stderr[-2000:]
        return Ran(done.exit_code, done.stdout.decode(), done.stderr.decode())

    def _write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)


class ClaudeCode(Agent):
    """Tools that need permission are denied, unless `--allowedTools` or a setting allows them."""

    program = "claude"
    headless = ("-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "dontAsk")

    def _connect(self, url):
        self.environment |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": DUMMY_KEY}


class Codex(Agent):
    """Its commands may only read, unless `-s` says otherwise."""

    program = "codex"
    headless = ("exec", "--json", "--skip-git-repo-check")

    def _connect(self, url):
        self.environment["SCRIPTED_KEY"] = DUMMY_KEY
        provider = (
            f'name = "scripted"\nbase_url = "{url}/v1"\nwire_api = "responses"\nenv_key = "SCRIPTED_KEY"\n'
        )
        chosen = 'model = "scripted"\nmodel_provider = "scripted"\n'
        self._write(
            ".codex/config.toml",
            f"{chosen}\n[analytics]\nenabled = false\n\n[features]\nplugins = false\n\n[model_providers.scripted]\n{provider}",
        )


class Pi(Agent):
    program = "pi"
    headless = ("-p", "--mode", "json", "--model", "scripted/scripted", "--approve")

    def _connect(self, url):
        provider = {
            "baseUrl": url,
            "api": "anthropic-messages",
            "apiKey": DUMMY_KEY,
            "models": [{"id": "scripted"}],
        }
        self._write(".pi/agent/models.json", json.dumps({"providers": {"scripted": provider}}))
