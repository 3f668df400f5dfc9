"""What a page's function is given, and what it gives back."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.repository.workspace import Workspace, open_workspace
from apex_refinery.web.renderer import address, render


class Redirect(Struct):
    location: str


class Page(Struct):
    html: str
    status: int = 200


class PageRequest(Struct):
    folder: Path
    root: str
    fields: Mapping[str, str]
    """From the path, and from the query or the form."""
    notes: list[str]
    """Notes from operations. The next page shows them, also after a redirect."""

    def notify(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def field(self, name: str) -> str:
        if name not in self.fields:
            raise ApexError(f"The request has no {name}.", "Go back, reload the page, and try again.")
        return self.fields[name]

    def workspace(self) -> AbstractContextManager[Workspace]:
        return open_workspace(self.folder, self.notify)

    def page(self, template: str, status: int = 200, /, **values: object) -> Page:
        notes, self.notes[:] = list(self.notes), []
        return Page(render(template, self.root, notes=notes, **values), status)

    def form(self, template: str, refusal: ApexError | None, /, **values: object) -> Page:
        """A page with a form. After a refusal it shows why, and keeps what was typed."""
        status, typed = (status_of(refusal), self.fields) if refusal else (200, {})
        return self.page(template, status, refusal=refusal, typed=typed, **values)

    def redirect(self, *parts: object, **query: object) -> Redirect:
        return Redirect(address(self.root, *parts, **query))


View = Callable[[PageRequest], Page | Redirect]


def status_of(error: ApexError) -> int:
    return 409 if isinstance(error, Refusal) else 400
