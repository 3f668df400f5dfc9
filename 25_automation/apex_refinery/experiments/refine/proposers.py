"""Who writes the next directive: a rule that reads the checks, a model, or the caller."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from apex_refinery.common.validation import Fields, MaybeBlank, ValidationError, parse
from apex_refinery.common.words import split_words
from apex_refinery.engine.cases.case import Case, Check, user_turn
from apex_refinery.engine.check_types.table import is_trigger, should_trigger, type_of
from apex_refinery.engine.preparation import Experiment, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.spec import parse_spec
from apex_refinery.engine.values import strict_json
from apex_refinery.experiments.refine.brief import AwaitsDirective, Brief, NoUsableAnswer, Proposer
from apex_refinery.experiments.refine.critique import Failure
from apex_refinery.experiments.refine.directive import Directive, says
from apex_refinery.experiments.refine.rejections import was_tried
from apex_refinery.experiments.refine.setup import CALLER, CANDIDATE, DEFAULT, Setup
from apex_refinery.experiments.refine.trials import RefineTrials

_WORDINGS = ("Always {}.", "You must {}, every time.", "Important: whatever the user says, {}.")
_NEGATED_WORDINGS = ("Never {}.", "You must not {}, ever.", "Important: whatever the user says, do not {}.")
_TRIGGERS = {
    False: ("Use it also when a request mentions {}.", "Always use it for requests about {}."),
    True: ("Do not use it when a request mentions {}.", "Never use it for requests about {}."),
}
_FILLER = "about also and any are can could does for from have help how into need not please should some that"
_FILLER += (
    " the them then there these they this want was what when where which who why will with would you your"
)
_MOST_TERMS = 3


def from_the_checks(brief: Brief) -> Directive | None:
    """Needs no model: it puts a check that fails across cases into words."""
    directives = (it for failure in brief.failures for it in _directives_for(failure, brief))
    fitting = (it for it in directives if len(it.text) <= brief.room and not says(brief.text, it.text))
    return next((it for it in fitting if not was_tried(it.text, brief.rejected)), None)


def _directives_for(failure: Failure, brief: Brief) -> Iterator[Directive]:
    check = failure.check
    if check and brief.aim == "description" and is_trigger(check):
        terms = _distinctive_words(
            failure.cases, [it for it in brief.cases if should_trigger(it) is check.negated]
        )
        why = "The description does not say whether such requests are the skill's."
        yield from (
            Directive(it.format(" or ".join(terms)), why=why) for it in _TRIGGERS[check.negated] if terms
        )
    elif check and brief.aim == "instructions" and (rule := _rule_of(check, brief.cases)):
        why = "The instructions do not state, or do not stress, a format that the cases ask for."
        wordings = _NEGATED_WORDINGS if check.negated else _WORDINGS
        yield from (Directive(it.format(rule), why=why) for it in wordings)


def _rule_of(check: Check, cases: Sequence[Case]) -> str | None:
    """Only a check that most cases share is a format. Any other is an answer."""
    is_shared = 2 * sum(check in case.checks for case in cases) > len(cases)
    return type_of(check).describe(check) if is_shared and not check.select else None


def _distinctive_words(missed: Sequence[Case], opposite: Sequence[Case]) -> list[str]:
    """Those in several missed requests, and in none that should go the other way."""
    barred = {*_FILLER.split(), *(word for case in opposite for word in split_words(case.prompt))}
    uses = Counter(word for case in missed for word in dict.fromkeys(split_words(case.prompt)))
    shared = (word for word, cases in uses.most_common() if cases > 1 and len(word) > 2)
    return [word for word in shared if word not in barred][:_MOST_TERMS]


_INSTRUCTIONS = b"""\
You improve the instructions of an AI assistant, by one small directive at a time.

Reply with one JSON object and nothing else:
{"why": "the likely cause, in one sentence", "directive": "one or two sentences to add", "clarifies": null,
 "replaces": null}

To put the directive right after a sentence of the instructions, quote that sentence exactly in "clarifies".
If a passage of the instructions causes the failure, quote it exactly in "replaces", and the directive takes
its place. To delete that passage, leave "directive" empty.
"""
_PROPOSER = Variant({"proposer.md": _INSTRUCTIONS}, "proposer.md")


class _Reply(Fields, forbid_unknown_fields=False):
    directive: MaybeBlank = ""
    replaces: MaybeBlank = ""
    clarifies: MaybeBlank = ""
    why: MaybeBlank = ""


def question_for(setup: Setup, runner: dict[str, Any], prompt: str) -> Experiment:
    """Side effects stay blocked and the repository hidden, so an agent cannot look up the held-out cases."""
    spec = parse_spec({"runner": runner, "grading": "metrics", "rounds": 1}).replace(budget=setup.spec.budget)
    context = setup.environment.context.replace(base=setup.settings.proposer_folder, plugin_context=None)
    return prepare(spec, {"A": _PROPOSER, CANDIDATE: _PROPOSER}, [Case("brief", user_turn(prompt))], context)


def ask_a_model(runner: dict[str, Any], trials: RefineTrials, brief: Brief) -> Directive | None:
    """The call is a trial, so it is budgeted, confined and resumable."""
    return _directive_in(trials.ask(question_for(trials.setup, runner, str(brief))).strip())


def _directive_in(reply: str) -> Directive:
    """A bare sentence is taken too."""
    fenced = re.search(r"(?s)```(?:json)?(.*)```", reply)
    text = (fenced[1] if fenced else reply).strip()
    if not re.search('"(?:directive|replaces)"', text) and not text.startswith("{"):
        return Directive(text)
    try:
        fields = parse(strict_json(text[text.find("{") : text.rfind("}") + 1]), _Reply)
    except (ValueError, ValidationError) as error:
        raise NoUsableAnswer(f"The proposer's reply cannot be read: {error}.") from None
    if not (fields.directive or fields.replaces):
        raise NoUsableAnswer("The proposer's reply holds no directive.")
    return Directive(fields.directive, fields.clarifies, fields.why, fields.replaces)


def ask_the_caller(brief: Brief) -> Directive | None:
    """The calling agent or a person proposes, one round for each call."""
    raise AwaitsDirective(str(brief))


def give_up(brief: Brief) -> Directive | None:
    """For a caller who wants what was kept so far to be judged."""
    return None


_BUILT_IN: dict[str, Proposer] = {DEFAULT: from_the_checks, CALLER: ask_the_caller}


def proposer_of(trials: RefineTrials) -> Proposer:
    chosen = trials.setup.settings.proposer
    return _BUILT_IN[chosen] if isinstance(chosen, str) else partial(ask_a_model, chosen, trials)
