"""What a round's next labels should release, as figures and in words. These are forecasts, and promise nothing."""

import math

import numpy as np

from kgmill.audit.history.ledger import Lesson
from kgmill.audit.outcome import Outlook, RoundQueue
from kgmill.audit.statistics.intervals import Floats
from kgmill.audit.statistics.steps import Forecast
from kgmill.runtime.wording import counted

AHEAD = 100
"""An outlook is for this many labels."""
NEW_ROUND_WORTH = 1.5
"""A new round is suggested from this many facts for each label."""
NOUNS: dict[RoundQueue, str] = {"candidates": "additions", "implied": "implied facts"}


def while_teaching(lesson: Lesson, taught: int) -> Outlook:
    """Return the outlook of a round whose ranking is not frozen yet."""
    left = max(1, lesson.until - taught)
    facts = round(min(left, AHEAD) * lesson.chance)
    text = f"The next {_labels(left)} will teach the order of the candidates, and should verify about {facts:,}."
    if not lesson.then_facts:
        text += " That will show whether a sample can certify more."
        return Outlook(queue="candidates", labels=min(left, AHEAD), facts=facts, one_by_one=False, text=text)
    text += f" At a first guess, {lesson.then_labels:,} more should then certify about {_about(lesson.then_facts)}."
    if left + lesson.then_labels <= AHEAD:
        left, facts = left + lesson.then_labels, facts + lesson.then_facts
    return Outlook(queue="candidates", labels=min(left, AHEAD), facts=facts, one_by_one=False, text=text)


def while_certifying(queue: RoundQueue, forecast: Forecast, budget: int, chance: float) -> Outlook:
    """Return the outlook of a sample that awaits labels. `chance` is that of a sampled triple."""
    noun, labels = NOUNS[queue], min(AHEAD, budget)
    if (longest := forecast.longest(labels)) is not None:
        if longest == len(forecast.prefixes) - 1:
            labels = max(1, math.ceil(forecast.labels[longest]))
        facts = round(forecast.facts[longest])
        text = f"The next {_labels(labels)} should release about {_about(facts)} more {noun}."
    else:
        facts = round(labels * chance)
        text = f"The next {_labels(labels)} should verify about {facts:,} {noun} one by one."
        if (best := forecast.best(budget, 0)) is not None and forecast.facts[best]:
            in_all = _labels(math.ceil(forecast.labels[best]))
            text += f" About {in_all} in all should certify {_about(forecast.facts[best])}."
    return Outlook(queue=queue, labels=labels, facts=facts, one_by_one=False, text=text)


def out_of_budget(queue: RoundQueue, forecast: Forecast, worth: float, spent: int) -> Outlook | None:
    """Return the outlook of a closed round, if it was the budget that closed it."""
    if (best := forecast.best(math.inf, worth)) is None:
        return None
    labels, facts = math.ceil(forecast.labels[best]), round(forecast.facts[best])
    text = (
        f"The round stopped after {_labels(spent)}. Raising audit.round_budget to {spent + labels:,} or more "
        f"should release about {_about(facts)} more {NOUNS[queue]}."
    )
    return Outlook(queue=queue, labels=labels, facts=facts, one_by_one=False, text=text)


def between_rounds(queue: RoundQueue, labels: int, facts: int, chances: Floats) -> Outlook | None:
    """Return the outlook of a queue with no open round, given what a new one should take and release."""
    noun = NOUNS[queue]
    if facts >= NEW_ROUND_WORTH * labels > 0:
        text = f"A new round (`kgmill labels new-round`) should release about {_about(facts)} {noun} "
        return Outlook(queue=queue, labels=labels, facts=facts, one_by_one=False, text=f"{text}for {_labels(labels)}.")
    best = np.sort(chances)[::-1][:AHEAD]
    if not (facts := round(best.sum())):
        return None
    text = (
        f"Checking {'candidates' if queue == 'candidates' else noun} one by one is now cheaper than sampling them: "
        f"the next {_labels(len(best))} should verify about {facts:,}."
    )
    return Outlook(queue=queue, labels=len(best), facts=facts, one_by_one=True, text=text)


def _labels(count: int) -> str:
    return counted(count, "label")


def _about(count: float) -> str:
    """Return a forecast with two significant digits."""
    return f"{round(float(f'{count:.2g}')):,}"
