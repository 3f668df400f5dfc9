"""Rendering templates. They come from the user's repository, so they run in jinja2's sandbox."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from apex_refinery.common import layout, markdown, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.flow import flow
from apex_refinery.common.schemas import unusable_file

if TYPE_CHECKING:
    from jinja2 import Template

    from apex_refinery.common.template_sandbox import BoundedEnvironment


class _Verbatim(str):
    """Text that a filter has already made safe for the file that it goes into."""


def _environment(escape: Callable[[Any], str]) -> "BoundedEnvironment":
    from jinja2 import StrictUndefined, Undefined

    from apex_refinery.common.template_sandbox import BoundedEnvironment

    def finalize(value: Any) -> str:
        return str(value) if isinstance(value, _Verbatim | Undefined) else escape(value)

    environment = BoundedEnvironment(
        undefined=StrictUndefined,
        finalize=finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters = {"quote": markdown.quote, "code": markdown.code, "diff": markdown.diff, "verbatim": str}
    for name, make in filters.items():
        environment.filters[name] = lambda text, make=make: _Verbatim(make(str(text)))
    return environment


@lru_cache(maxsize=32)
def compile_template(path: str, source: str) -> "Template":
    """Every `{{ value }}` is escaped for the kind of file that the template's name says it makes."""
    from jinja2 import TemplateSyntaxError

    made = path.removesuffix(".j2")
    escape: Callable[[Any], str] = str
    if made.endswith((".yaml", ".yml")):
        escape = flow
    elif made.endswith(".md"):
        escape = lambda value: markdown.inline(str(value))  # noqa: E731
    try:
        return _environment(escape).bounded(source)
    except TemplateSyntaxError as error:
        raise Unreadable(f"invalid template: {error.message}", error.lineno) from None
    except (RecursionError, SyntaxError):  # Python compiles only 20 nested blocks.
        raise Unreadable("invalid template: it is nested too deeply") from None


def values_used(source: str) -> set[str]:
    from jinja2 import meta

    return meta.find_undeclared_variables(_environment(str).parse(source))


def render(path: str, source: str, values: Mapping[str, Any]) -> str:
    """The text, with no trailing spaces and one final newline."""
    from apex_refinery.common.template_sandbox import rendered

    try:
        template = compile_template(path, source)
        try:
            text = rendered(template, values)
        except Exception as error:  # A template is a program, and can fail in any way.
            raise Unreadable(f"the template failed: {error}") from None
    except Unreadable as error:
        raise unusable_file(path, error) from None
    return "\n".join(line.rstrip() for line in text.strip().split("\n")) + "\n"


def render_shipped(name: str, values: Mapping[str, Any]) -> str:
    """From a template that stays in the package, because its result is the user's to edit."""
    path = f"{layout.SETUP_TEMPLATES}/{name}"
    return render(path, layout.shipped_text(path), values)


def render_record(path: str, source: str, values: Mapping[str, Any]) -> str:
    """The template chooses the fields; one emitter spells them, so that every record reads alike."""
    try:
        return yaml_io.dump(yaml_io.load(render(path, source, values)))
    except Unreadable as error:
        raise unusable_file(path, Unreadable(f"what the template makes is unusable ({error})")) from None
