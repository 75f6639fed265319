"""Explain a posterior by what each finding does to it, given all the others."""

from dataclasses import replace
from typing import TYPE_CHECKING

from kgmill.inference.engine.exact import distributions, posteriors
from kgmill.inference.engine.program import UNOBSERVED
from kgmill.inference.engine.solver import ObservedStates, Solver
from kgmill.inference.options import TIE_DECIMALS
from kgmill.inference.presence import state_in_question
from kgmill.inference.results import Effect, QueryResult
from kgmill.inference.soft_evidence import format_weights

if TYPE_CHECKING:
    from kgmill.inference.knowledge.linked_graph import LinkedGraph


def add_effects(
    result: QueryResult, solver: Solver, targets: list[int], evidence: ObservedStates, knowledge: "LinkedGraph | None"
) -> None:
    """Add each finding's effect on each target that is not observed, with a target's largest effects first."""
    network = solver.network
    targets = [target for target in targets if target not in evidence]
    findings = [(node, network.nodes[node].states[state]) for node, state in evidence.items()]
    # Row 0 has every finding, and each later row lacks one.
    _, evidence_row = solver.encode(evidence)
    rows = evidence_row.repeat(len(evidence) + 1, axis=0)
    rows[range(1, len(evidence) + 1), list(evidence)] = UNOBSERVED
    probabilities = list(posteriors(solver, targets, rows, check_possible=False).probabilities)
    for dropped in solver.likelihoods:
        findings.append((dropped, format_weights(result.likelihood[network.names[dropped]])))
        probabilities.extend(posteriors(solver.without(dropped), targets, evidence_row, check_possible=False)[0])
    with_all, *without_each = (distributions(network, targets, row) for row in probabilities)
    for target in targets:
        paths = knowledge.paths(target, [node for node, _ in findings]) if knowledge else {}
        on_target = []
        for (node, state), without_it in zip(findings, without_each, strict=True):
            without, change = without_it.get(target), None
            if without and target in with_all:
                change = {name: with_all[target][name] - without[name] for name in without}
            effect = Effect(network.names[target], network.names[node], state, without, change, paths.get(node))
            on_target.append(effect)
        about = state_in_question([effect.change for effect in on_target if effect.change])
        result.effects += sorted((replace(each, about=about) for each in on_target), key=_size, reverse=True)


def _size(effect: Effect) -> float:
    return round(abs(effect.change[effect.about]), TIE_DECIMALS) if effect.change and effect.about else 0
