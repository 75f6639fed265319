"""An outcome in plain sentences."""

import shlex

from kgmill.audit.history.frames import NEW_TRIPLES
from kgmill.audit.history.ledger import BASE
from kgmill.audit.outcome import AccuracyRange, Estimate, Gate, Outcome, percent
from kgmill.audit.paths import AuditPaths
from kgmill.runtime.wording import counted

HEADINGS = {"pass": "Passed", "fail": "Failed", "inconclusive": "Inconclusive", "needs_labels": "Undecided"}


def summarise(outcome: Outcome, has_additions: bool) -> str:
    """Return the verdict, what is known of the accuracy, who labelled, and what became of the additions."""
    finding = _gate_finding(outcome)
    sentences = [finding]
    if outcome.source_accuracy:
        sentences = [_accuracy(outcome.source_accuracy), finding[0].upper() + finding[1:]]
    if outcome.verdict == "pass" and len(outcome.gates) > 1:
        sentences.append(f"{counted(len(outcome.gates) - 1, 'optional gate')} passed too.")
    if outcome.held:
        sentences.append("The graph has changed since, but a failure holds until a restart.")
    elif outcome.departed and outcome.verdict != "pass":
        deleted = counted(outcome.departed, "sampled triple")
        sentences.append(f"The source has dropped {deleted}, which the gate keeps counting until you restart it.")
    if outcome.labelled_by == "reference":
        sentences.append(f"A reference graph ({outcome.label_source}) did the labelling, not people.")
    elif outcome.labelled_by == "label file" and outcome.verdict == "needs_labels":
        sentences.append(f"{outcome.label_source} has no label for the next triples of the sample.")
    if outcome.verdict == "pass" and has_additions:
        sentences += _additions(outcome)
    return f"{HEADINGS[outcome.verdict]}: {' '.join(sentences)}"


def next_step(outcome: Outcome, paths: AuditPaths, wants_labels: bool, may_restart: bool) -> str:
    """Return what the user can do next, or nothing. A command comes first only if it would be accepted now."""
    restart = f'run `kgmill labels restart --reason "what you changed"{paths.option}`, and then `{paths.rerun}`.'
    if outcome.verdict == "fail":
        if may_restart:
            step = f"If the source is now repaired, or a mistaken label corrected, {restart}"
        else:
            step = f"Repair the source as a whole: the wrong triples found are only a sample. Then {restart}"
        if outcome.labelled_by != "people":
            step += f" If {outcome.label_source} is the wrong {outcome.labelled_by}, audit with another or with none."
        return step
    if outcome.verdict == "inconclusive":
        cap = 2 * max(gate.labels_used for gate in outcome.gates)
        more = f"`{paths.rerun} --max-labels {cap}`"
        more = (
            f"Raise audit.max_labels in params.yaml, and run `{paths.rerun}`" if paths.in_workspace else f"Run {more}"
        )
        return f"{more} to carry on with the same sample. Or improve the source, {restart}"
    one_by_one = ""
    if queues := [outlook.queue for outlook in outcome.outlooks if outlook.one_by_one]:
        export = f"kgmill labels export --queue {queues[-1]}{paths.option}"
        one_by_one = f" To add more facts, check them one by one on the sheet that `{export}` writes."
    if not wants_labels:
        return f"Nothing is waiting on you.{one_by_one}" if one_by_one else ""
    if outcome.verdict == "needs_labels":
        return f"To decide it, {_how_to_label(outcome, paths, 'kgmill annotate')}"
    if outcome.labels_wanted:
        return f"To certify more additions, {_how_to_label(outcome, paths, 'kgmill annotate')}"
    how = _how_to_label(outcome, paths, "kgmill annotate --estimate")
    return f"Nothing is waiting on you.{one_by_one} To finish the estimate, {how}"


def estimate_line(estimate: Estimate) -> str:
    """Return how the estimate in a summary was made, or what it still needs."""
    if not estimate.interval:
        return f"An estimate of the accuracy wants about {counted(estimate.labels_wanted, 'more label')}."
    return f"The interval is from a {estimate.design}, whose point estimate is {estimate.interval.accuracy:.1%}."


def _accuracy(accuracy: AccuracyRange) -> str:
    basis = f"{percent(accuracy.confidence)} {'confidence' if accuracy.upper is None else 'interval'}"
    labels = counted(accuracy.labels, "label")
    return f"accuracy is {accuracy.text} ({basis}, from {labels}) for {accuracy.covers}."


def _gate_finding(outcome: Outcome) -> str:
    """Return what the gate that gave the verdict found, starting in lower case."""
    gate = next(gate for gate in outcome.gates if gate.verdict == outcome.verdict)
    subject, threshold = _subject(gate), percent(gate.threshold)
    labels = f"{gate.errors:,} wrong in {counted(gate.labels_used, 'label')}"
    if gate.unsure:
        labels += f', {gate.unsure:,} of those "cannot tell"'
    if gate.verdict == "pass":
        return f"the gate at {threshold} found {labels}."
    if gate.verdict == "fail":
        return f"the gate found that {subject} is not above {threshold} ({labels})."
    if gate.verdict == "inconclusive":
        return f"the gate found {subject} too close to {threshold} to call ({labels})."
    wanted = counted(outcome.labels_wanted, "more label" if gate.labels_used else "label")
    so_far = f" ({labels} so far)" if gate.labels_used else ""
    return f"the gate wants about {wanted} to tell whether {subject} is above {threshold}{so_far}."


def _subject(gate: Gate) -> str:
    if gate.name == BASE:
        return "the graph's accuracy"
    return f"the accuracy of {'the new triples' if gate.name.startswith(NEW_TRIPLES) else gate.name}"


def _additions(outcome: Outcome) -> list[str]:
    total = counted(outcome.predicted + outcome.verified, "addition")
    is_open = bool(outcome.rounds) and outcome.rounds[-1].state == "open"
    none = "" if outcome.implied else ", so none is added"
    if accuracy := outcome.additions_accuracy:
        verified = f", {outcome.verified:,} of them verified one by one" if outcome.verified else ""
        sentences = [f"{total} can be released{verified}{_bound(accuracy)}."]
    elif outcome.predicted:
        sentences = [f"{total} can be released, checked one by one."]
    elif outcome.verified:
        sentences = [f"{total} can be released, verified by people."]
    elif not outcome.rounds:
        sentences = [f"No round of additions has been audited{none}."]
    elif is_open:
        sentences = [f"No addition is certified yet{none}."]
    else:
        sentences = [f"No addition could be certified{none}."]
    if outcome.implied:
        facts = counted(outcome.implied, "implied fact")
        released = f"So can {facts}" if outcome.predicted + outcome.verified else f"{facts} can be released"
        sentences.append(f"{released}{_bound(outcome.implied_accuracy)}.")
    if outcome.breaching:
        sentences.append(f"The declared constraints hold back {counted(outcome.breaching, 'certified fact')}.")
    if is_open and all(outlook.queue != "candidates" for outlook in outcome.outlooks):
        wanted = counted(outcome.rounds[-1].labels_wanted, "more label")
        sentences.append(f"The open round wants about {wanted} for its next step.")
    return sentences


def _bound(accuracy: AccuracyRange | None) -> str:
    return f", with an accuracy of {accuracy.text} ({percent(accuracy.confidence)} confidence)" if accuracy else ""


def _how_to_label(outcome: Outcome, paths: AuditPaths, annotate: str) -> str:
    how = f"label with `{annotate}{paths.option}`"
    if outcome.sheet:
        how += f", or fill in {outcome.sheet} and run `kgmill labels import {shlex.quote(outcome.sheet)}{paths.option}`"
    return f"{how}. Then run `{paths.rerun}` again."
