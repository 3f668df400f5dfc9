"""A model or an agent as the proposer. Its call is a trial, so it is budgeted, confined and resumable."""

import re
from typing import Any

from apex_refinery.common.errors import ApexError
from apex_refinery.common.validation import Fields, MaybeBlank, Text, ValidationError, parse
from apex_refinery.engine.cases.case import Case, user_turn
from apex_refinery.engine.preparation import Experiment, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import parse_spec
from apex_refinery.engine.values import strict_json
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.proposers.interface import Brief, NoUsableAnswer
from apex_refinery.experiments.refine.setup import CANDIDATE, Setup
from apex_refinery.experiments.refine.trials import RefineTrials

_INSTRUCTIONS = b"""\
You improve the instructions of an AI assistant, by one small directive at a time.

Reply with one JSON object and nothing else:
{"why": "the likely cause, in one sentence", "directive": "one or two sentences to add", "clarifies": null}

To put the directive right after a sentence of the instructions, quote that sentence exactly in "clarifies".
"""
_PROPOSER = Variant({"proposer.md": _INSTRUCTIONS}, "proposer.md")


class _Reply(Fields, forbid_unknown_fields=False):
    directive: Text
    clarifies: MaybeBlank = ""
    why: MaybeBlank = ""


def question_for(setup: Setup, runner: dict[str, Any], prompt: str) -> Experiment:
    """Side effects stay blocked and the repository hidden, so an agent cannot look up the held-out cases."""
    spec = parse_spec({"runner": runner, "grading": "metrics", "rounds": 1}).replace(budget=setup.spec.budget)
    context = setup.venue.context.replace(base=setup.settings.proposer_folder, plugin_context=None)
    return prepare(spec, {"A": _PROPOSER, CANDIDATE: _PROPOSER}, [Case("brief", user_turn(prompt))], context)


def ask_a_model(setup: Setup, runner: dict[str, Any], bench: RefineTrials, brief: Brief) -> Directive | None:
    play = bench.ask(question_for(setup, runner, str(brief)))
    if error := play.trials[0].error:
        raise ApexError(f"The proposer could not be asked: {error}.", "Fix that, then run again to resume.")
    return _directive_in(play.transcripts["brief", 1]["output"].strip())


def _directive_in(reply: str) -> Directive:
    """A bare sentence is taken too."""
    fenced = re.search(r"(?s)```(?:json)?(.*)```", reply)
    text = (fenced[1] if fenced else reply).strip()
    if '"directive"' not in text and not text.startswith("{"):
        return Directive(text)
    try:
        fields = parse(strict_json(text[text.find("{") : text.rfind("}") + 1]), _Reply)
        return Directive(fields.directive, fields.clarifies, fields.why)
    except (ValueError, ValidationError) as error:
        raise NoUsableAnswer(f"The proposer's reply cannot be read: {error}.") from None
