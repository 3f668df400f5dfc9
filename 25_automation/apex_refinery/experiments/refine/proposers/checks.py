"""The proposer that needs no model: it puts a check that fails across cases into words."""

from collections import Counter
from collections.abc import Iterator, Sequence

from apex_refinery.common.words import split_words
from apex_refinery.engine.cases.case import Case, Check
from apex_refinery.engine.check_types.table import is_trigger, should_trigger, type_of
from apex_refinery.experiments.refine.critique import Failure
from apex_refinery.experiments.refine.directive import Directive, says
from apex_refinery.experiments.refine.proposers.interface import Brief
from apex_refinery.experiments.refine.rejections import was_tried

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
    directives = (it for failure in brief.failures for it in _directives_for(failure, brief))
    fitting = (it for it in directives if len(it.text) <= brief.room and not says(brief.text, it.text))
    return next((it for it in fitting if not was_tried(it.text, brief.rejected)), None)


def _directives_for(failure: Failure, brief: Brief) -> Iterator[Directive]:
    check = failure.check
    if check and brief.aim == "description" and is_trigger(check):
        terms = _telling_words(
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


def _telling_words(missed: Sequence[Case], opposite: Sequence[Case]) -> list[str]:
    """Those in several missed requests, and in none that should go the other way."""
    barred = {*_FILLER.split(), *(word for case in opposite for word in split_words(case.prompt))}
    uses = Counter(word for case in missed for word in dict.fromkeys(split_words(case.prompt)))
    shared = (word for word, cases in uses.most_common() if cases > 1 and len(word) > 2)
    return [word for word in shared if word not in barred][:_MOST_TERMS]
