"""Running a case's scaffold script in the trial's folder, and keeping its files apart from the trial's."""

from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import decode_output
from apex_refinery.common.validation import ValidationError
from apex_refinery.engine.cases.case import DEFAULTS
from apex_refinery.engine.cases.setup import CaseSetup
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.runners.interface import Task, TrialReply
from apex_refinery.engine.sandbox import trial_folder
from apex_refinery.engine.sandbox.launcher import Launch, TrialFolder

_SECONDS = 120
# The home is fresh, and a script that builds a repository must be able to commit.
_GIT_SETTINGS = {".gitconfig": b"[user]\nname = Trial\nemail = trial@example.invalid\n"}


def setup_of(task: Task) -> CaseSetup:
    """Raises ApexError for a value that cannot be used."""
    try:
        return CaseSetup.of(task.agent)
    except ValidationError as error:
        raise ApexError(redact(f"{error}."), error.remedy or "Correct it in the case.") from None


def stated_setup(task: Task) -> CaseSetup:
    """Without the defaults of the case's format."""
    return setup_of(task.replace(agent={**task.agent, DEFAULTS: {}}))


def run_scaffold(setup: CaseSetup, folder: TrialFolder, launch: Launch) -> dict[str, bytes]:
    """The files that it made or changed. It gets the sandbox of `launch`, but no keys and no model."""
    if (scaffold := setup.scaffold_script) is None:
        return {}
    place, files = folder.home.with_name("scaffold"), scaffold.contents
    # Bash cannot read a script that was checked out with CRLF.
    files[scaffold.script] = files[scaffold.script].replace(b"\r\n", b"\n").removeprefix(b"\xef\xbb\xbf")
    trial_folder.write_files(place, files, [name for name in files if files[name].startswith(b"#!")])
    trial_folder.write_files(folder.home, _GIT_SETTINGS, ())
    argv = ["bash", str(place / scaffold.script)]
    bare = launch.replace(argv=argv, timeout=_SECONDS, stdin=b"", environment={}, model=None)
    try:
        outcome = folder.run(bare)
    except InfrastructureError as error:
        raise InfrastructureError(f"the scaffold script failed: {error.message}") from None
    if outcome.exit_code:
        said = decode_output(outcome.stderr).replace(f"{place}/", "").strip().rpartition("\n")[2]
        raise InfrastructureError(f"the scaffold script exited with {outcome.exit_code}: {said}".rstrip(": "))
    return trial_folder.changes(folder.home.with_name("work"), launch.files)[0]


def apart_from(scaffolded: dict[str, bytes], reply: TrialReply, launch: Launch) -> TrialReply:
    """`reply` lists what differs from the files of `launch`, so that includes the scaffold's work."""
    gone = (name for name in scaffolded if name not in reply.files and name not in launch.files)
    written = {name: it for name, it in reply.files.items() if scaffolded.get(name) != it}
    restored = {
        name: launch.files[name]
        for name in scaffolded.keys() & launch.files.keys()
        if name not in reply.files and name not in reply.deleted
    }
    return reply.replace(files=written | restored, deleted=(*reply.deleted, *gone), scaffolded=scaffolded)
