"""A process's form as fields on the page. The run takes what was entered as one JSON object."""

import json
from collections.abc import Mapping
from contextlib import suppress

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.human_queue.forms import Form, FormField, read_form
from apex_refinery.engine.values import as_text, strict_json
from apex_refinery.experiments.bundles import BundleItem

_HINTS = {
    "number": "a number",
    "integer": "a whole number",
    "list": "a list, such as [a, b]",
    "object": "lines of name: value",
    "any": "text or JSON",
}


class FormControl(Struct):
    name: str
    """In the HTML form."""
    field: FormField

    @property
    def choices(self) -> tuple[str, ...]:
        return Form((self.field,)).options

    @property
    def hint(self) -> str:
        kind = None if self.choices else _HINTS.get(self.field.type)
        return ", ".join(filter(None, (kind, "optional" * self.field.is_optional)))

    def value_of(self, typed: str) -> object:
        if self.field.type == "any" and not self.choices:
            with suppress(ValueError):
                return strict_json(typed)
        return typed


class BundleForm(Struct):
    item: BundleItem
    """One that has `sets`."""

    @property
    def _form(self) -> Form:
        return read_form(self.item.sets)

    @property
    def prompt(self) -> str:
        """Without the request for JSON, which the fields replace."""
        return self.item.prompt.removesuffix(self._form.request).rstrip()

    @property
    def controls(self) -> list[FormControl]:
        return [FormControl(f"field-{self.item.label}-{n}", it) for n, it in enumerate(self._form.fields)]

    def answer_in(self, sent: Mapping[str, str]) -> str:
        filled = (it for it in self.controls if sent.get(it.name, "").strip())
        try:
            values = self._form.values_in({it.field.name: it.value_of(sent[it.name]) for it in filled})
        except ValueError as error:
            problem = f"The answer for {self.item.label} does not fit its form: {error}."
            raise ApexError(problem, "Correct that field.") from None
        if len(self.controls) == 1 and not values:  # `{}` would be read as the only field's value.
            values = {self.controls[0].field.name: None}
        return json.dumps(values, ensure_ascii=False)

    def values_of(self, answer: str) -> dict[str, str]:
        """Of an answer that was kept, by field."""
        return {name: as_text(it) for name, it in self._form.values_typed(answer).items() if it is not None}
