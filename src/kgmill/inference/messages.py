"""Put the result of a query into words, for the terminal and for the page."""

import math
from collections.abc import Iterator, Mapping, Sequence

from kgmill.inference.results import Assignment, Finding, PathTriple, QueryResult

ORIGIN_MARKS = {"source": "", "predicted": " [model-added]", "verified": " [model-added, verified]"}
STEPS_PER_UNIT = 10_000
"""Probabilities are shown to four decimals."""
FULL_BAR = 24
"""The characters in the bar of a probability of 1."""
MAX_PRINTED_EFFECTS = 30
"""The terminal shows this many of the largest effects on a node. The page and the JSON have them all."""


def format_probability(probability: float) -> str:
    """Return four decimals, but never 0.0000 or 1.0000 for what is not certain."""
    if 0 < probability < 1 / STEPS_PER_UNIT:
        return f"{probability:.1e}"
    if 1 - 1 / STEPS_PER_UNIT < probability < 1:
        return ">0.9999"
    return f"{probability:.4f}"


def format_interval(interval: tuple[float, float]) -> str:
    """Return an interval rounded outwards, so that it still holds the answer."""
    low, high = interval
    low = math.floor(low * STEPS_PER_UNIT) / STEPS_PER_UNIT
    high = math.ceil(high * STEPS_PER_UNIT) / STEPS_PER_UNIT
    return f"{low:.4f} to {high:.4f}"


def format_path(path: Sequence[PathTriple]) -> str:
    """Return a path as text, such as `smoking -causes-> cancer <-is a- mesothelioma`."""
    if not path:
        return ""
    text = path[0].head if path[0].forward else path[0].tail
    for triple in path:
        relation = triple.relation + ORIGIN_MARKS[triple.origin]
        text += f" -{relation}-> {triple.tail}" if triple.forward else f" <-{relation}- {triple.head}"
    return text


def format_states(states: Mapping[str, str]) -> str:
    """Return a combination of states as text, such as `valve=open, flow=high`."""
    return ", ".join(f"{node}={state}" for node, state in states.items()) or "every node is observed"


def format_likelihood(weights: Mapping[str, float]) -> str:
    """Return a node's soft evidence as text, such as `yes 0.8, no 0.1`."""
    return ", ".join(f"{state} {weight:g}" for state, weight in weights.items())


def interpretation(finding: Finding) -> str:
    """Return how a finding was understood, and why."""
    if finding.state is None:
        return f"not used: one kind of {finding.node} being absent does not rule out the others"
    observed = f"{finding.node}={finding.state}"
    if finding.how == "name":
        return observed
    if finding.how == "more specific":
        return f"{observed}: {finding.concept} is one kind of that"
    return f"{observed}: it names {finding.concept}" if finding.concept else f"{observed}: it is that node's label"


def result_lines(result: QueryResult) -> Iterator[str]:
    """Yield the lines that `kgmill infer` prints."""
    for finding in result.findings:
        if finding.how != "name":
            verb = "is" if finding.state is None else "is read as"
            yield f"{finding.given} {verb} {interpretation(finding)}"
            if finding.path:
                yield f"  {format_path(finding.path)}"
    for node, weights in result.likelihood.items():
        yield f"The likelihood of {node} is read as {format_likelihood(weights)}"
    if result.likeliest:
        yield "The likeliest explanation" + ("s" if len(result.likeliest) > 1 else "")
        for assignment in result.likeliest:
            yield f"  {format_probability(assignment.probability):<7}  {format_states(assignment.states)}"
    if result.joint:
        yield from _joint_lines(result.joint)
    for node in result.queries:
        yield from _node_lines(result, node)
        effects = [effect for effect in result.effects if effect.query == node]
        if effects and (state := effects[0].about):
            yield f"  Each finding's effect on P({node}={state}), given the others:"
            for effect in effects[:MAX_PRINTED_EFFECTS]:
                change = f"{effect.change[state]:+.4f}" if effect.change else "unknown"
                yield f"    {change}  {effect.node}={effect.state}   {format_path(effect.path or [])}".rstrip()


def _joint_lines(joint: Sequence[Assignment]) -> Iterator[str]:
    """Yield a table with a column for each node and a row for each combination."""
    rows = [[*joint[0].states, "joint posterior"]]
    rows += ([*assignment.states.values(), _with_bar(assignment.probability)] for assignment in joint)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _node_lines(result: QueryResult, node: str) -> Iterator[str]:
    if node in result.bounds:
        yield f"{node}: bounds from {len(result.subgraph[node])} tables"
        by_state = {state: format_interval(interval) for state, interval in result.bounds[node].items()}
    elif node in result.score:
        yield f"{node}: a score from {len(result.subgraph[node])} nodes, and not a probability"
        by_state = {state: _with_bar(score) for state, score in result.score[node].items()}
    else:
        yield node
        by_state = {state: _with_bar(probability) for state, probability in result.posterior[node].items()}
    width = max(map(len, by_state))
    for state, text in by_state.items():
        yield f"  {state:<{width}}  {text}".rstrip()


def _with_bar(probability: float) -> str:
    return f"{format_probability(probability)}  {'#' * round(FULL_BAR * probability)}"
