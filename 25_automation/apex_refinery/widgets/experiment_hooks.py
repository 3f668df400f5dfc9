"""An experiment on a widget runs on the deployed widget itself."""

from typing import Any

from apex_refinery.experiments.hooks import ExperimentHooks
from apex_refinery.repository.repository import Repository


class _WidgetHooks(ExperimentHooks):
    # The repository's default runner would try its instructions on another model.
    default_runner = "widget"

    def named_runners(self, repository: Repository) -> dict[str, dict[str, Any]]:
        return {"widget": {"kind": "widget"}} if repository.has_widgets else {}

    def advice_on_unknown_subject(self, repository: Repository) -> str:
        if repository.settings.widgets or (repository.root / "widgets").is_dir():
            return " If it is a widget, run `apex widget adopt --site SITE --id ID` first."
        return ""


HOOKS = _WidgetHooks()
