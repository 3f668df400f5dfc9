"""What widgets add to experiments. Their runner is named in `kind.py`."""

from apex_refinery.experiments.hooks import ExperimentHooks
from apex_refinery.repository.repository import Repository


class _WidgetHooks(ExperimentHooks):
    def advice_on_unknown_subject(self, repository: Repository) -> str:
        if repository.settings.widgets or (repository.root / "widgets").is_dir():
            return " If it is a widget, run `apex widget adopt --site SITE --id ID` first."
        return ""


HOOKS = _WidgetHooks()
