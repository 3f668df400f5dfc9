"""The tracked file that holds a widget's accepted instructions. It is the subject that Apex governs."""

import hashlib
import shlex

from apex_refinery.common import frontmatter, layout
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.files import file_hash
from apex_refinery.common.flow import flow
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode, one_line, read_bytes, slug
from apex_refinery.common.validation import Fields, Text, ValidationError, parse
from apex_refinery.repository.acceptance import accepted_subjects
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.subjects.subject import digest_of
from apex_refinery.widgets.environments import Environment, UnknownWidget
from apex_refinery.widgets.widget import SYSTEM_WIDE, Widget, WidgetEntry

# The file itself always ends its last line, as whitespace hooks require.
_NO_FINAL_NEWLINE = "final_newline: false\n"


class Binding(Struct):
    """Which widget a tracked file is about."""

    env: str
    site: str
    """For a system-wide widget, a site from which it is seen."""
    id: str
    system_wide: bool

    @classmethod
    def of(cls, environment: Environment, entry: WidgetEntry) -> "Binding":
        return cls(environment.name, entry.site, entry.id, entry.system_wide)

    @property
    def owner(self) -> str:
        return SYSTEM_WIDE if self.system_wide else self.site

    @property
    def label(self) -> str:
        return one_line(f"{self.id} ({self.owner}, {self.env})", 200)

    def command(self, verb: str) -> str:
        return shlex.join(["apex", "widget", verb, "--env", self.env, "--site", self.site, "--id", self.id])

    def path_in(self, repository: Repository) -> str:
        return repository.at(f"{layout.WIDGETS}/{'/'.join(map(_stem, (self.env, self.owner, self.id)))}.md")

    def read_from(self, environment: Environment) -> Widget:
        """Matches the owner too, because a site can gain or lose a widget that hides a system-wide one."""
        listed = environment.entries(self.site)
        found = [it for it in listed if (it.id, it.system_wide) == (self.id, self.system_wide)]
        if len(found) != 1:
            raise UnknownWidget(
                f"{one_line(self.site, 80)} lists {len(found) or 'no'} widgets that are {self.label}.",
                "Put that right at the back end. If it is gone, delete its file and `apex record` it.",
            )
        return environment.backend.read(found[0])


class _WrittenBinding(Fields, forbid_unknown_fields=False):
    env: Text
    site: Text
    id: Text
    system_wide: bool = False


class Tracked(Struct):
    binding: Binding
    header: str
    instructions: str

    @classmethod
    def first(cls, binding: Binding, widget: Widget) -> "Tracked":
        fields = {"name": binding.id, "description": widget.entry.title, "widget": binding.as_dict()}
        header = "".join(f"{key}: {flow(value)}\n" for key, value in fields.items())
        return cls(binding, header, widget.instructions)

    @classmethod
    def parse(cls, path: str, data: bytes) -> "Tracked":
        try:
            text = decode(data)
            block = frontmatter.locate(text) or frontmatter.FrontMatterBlock("", 0, 0)
            written = parse(frontmatter.metadata(text).get("widget"), _WrittenBinding, "widget")
        except (Unreadable, ValidationError) as error:
            raise ApexError(
                f"{path} does not say which widget it is: {error}.",
                f"Keep the front matter that `apex widget adopt` wrote under {layout.WIDGETS}/.",
            ) from None
        header, body = block.yaml.replace(_NO_FINAL_NEWLINE, ""), text[block.body_start :]
        binding = Binding(**written.as_dict())
        return cls(binding, header, body if header == block.yaml else body.removesuffix("\n"))

    @property
    def text(self) -> str:
        body = self.instructions.replace("\r\n", "\n")
        if body.endswith("\n"):
            return f"---\n{self.header}---\n{body}"
        return f"---\n{self.header}{_NO_FINAL_NEWLINE}---\n{body}" + "\n" * bool(body)


def tracked_at(repository: Repository, path: str) -> Tracked | None:
    """As it is on disk."""
    file = repository.root / path
    return parse_at(repository, path, read_bytes(file)) if file.is_file() else None


def accepted_at(repository: Repository, path: str) -> Tracked | None:
    """The file, if the records accept it as it is."""
    file, accepted = repository.root / path, accepted_subjects(repository.records.changes.values()).get(path)
    is_accepted = accepted and file.is_file() and accepted.settles_on(digest_of({file.name: file_hash(file)}))
    return tracked_at(repository, path) if is_accepted else None


def parse_at(repository: Repository, path: str, data: bytes) -> Tracked:
    """Policies apply by path, so a file may name only the widget that its path stands for."""
    tracked = Tracked.parse(path, data)
    if tracked.binding.path_in(repository) != path:
        raise ApexError(
            f"{path} names {tracked.binding.label}, whose file is {tracked.binding.path_in(repository)}.",
            "Leave `widget` in its front matter as it was.",
        )
    return tracked


def require_storable(environment: Environment, text: str) -> None:
    if (clean := environment.scrubber.text(text)) != text:
        line = next(it for it in clean.split("\n") if it not in text.split("\n"))
        raise ApexError(
            f"The instructions seem to hold a credential, which git would keep: {one_line(line, 200)}",
            "Take it out, or reword it if it is none. Then rerun.",
        )
    if "\0" in text:
        raise ApexError("The instructions hold a NUL character.", "Save them as UTF-8 text, then rerun.")


def _stem(name: str) -> str:
    stem = slug(name)
    return stem if stem == name else f"{stem}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
