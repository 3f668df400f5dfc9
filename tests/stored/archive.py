"""A kept repository: its history as a fast-import stream, its untracked state, and what Apex said of it."""

import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

from support import Repo

FIXTURES = Path(__file__).parent / "fixtures"
_HISTORY, _FACTS, _STATE = "history.fast-import", "facts.json", ".git/apex"
# Stands for the working tree, which notes of runs and retries name in full.
_ROOT = b"@ROOT@"


def members_of(archive):
    with tarfile.open(archive) as tar:
        return {it.name: tar.extractfile(it).read() for it in tar}


def facts_of(archive):
    return json.loads(members_of(archive)[_FACTS])


def pack(repo, facts, archive):
    state = (it for it in repo.glob(f"{_STATE}/**/*") if (repo.root / it).is_file())
    members = {it: (repo.root / it).read_bytes() for it in state if not it.startswith(f"{_STATE}/cache/")}
    members[_FACTS] = json.dumps(facts, indent=1).encode()
    members = {name: data.replace(_spelled(repo), _ROOT) for name, data in members.items()}
    members[_HISTORY] = subprocess.check_output(["git", "fast-export", "--all"], cwd=repo.root)
    with tarfile.open(archive, "x:xz") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            # Runs and retries are listed by their files' times.
            member.mtime = (repo.root / name).stat().st_mtime if name.startswith(_STATE) else 0
            tar.addfile(member, io.BytesIO(data))


def unpack(archive, root):
    members, repo = members_of(archive), Repo(root)
    repo.root.mkdir()
    repo.git("init", "-q", "-b", "main")
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=members.pop(_HISTORY), check=True)
    repo.git("reset", "-q", "--hard")
    facts = json.loads(members.pop(_FACTS).replace(_ROOT, _spelled(repo)))
    for name, data in members.items():
        repo.write(name, data.replace(_ROOT, _spelled(repo)))
    with tarfile.open(archive) as tar:
        for member in (it for it in tar if it.name in members):
            os.utime(repo.root / member.name, (member.mtime, member.mtime))
    return repo, facts


def _spelled(repo):
    return json.dumps(str(repo.root.resolve()))[1:-1].encode()
