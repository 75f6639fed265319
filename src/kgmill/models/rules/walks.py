"""The compiled loops that follow, count and apply rules.

They share a file because numba's cache notices changes only in a function's own file. A rule's *body* is an array of
directed relations, padded with -1. A path never returns to its start or to the two nodes before, so a path of up to
three edges repeats no node, and a known triple is never its own evidence. No loop allocates: callers pass working
memory, and get it back clean.
"""

from typing import NamedTuple

import numpy as np

from kgmill.graph.adjacency import Adjacency, Floats, Ints, Pairs, SparseRows
from kgmill.runtime.compiling import compiler

LONGEST_BODY = 3
WIDEST_MIDDLE, WIDEST_END = 150, 1000
"""A larger group, in the middle or at the end of a path, is a hub. Hubs cost much to cross and say little."""
LOCAL_PRIOR = 3
"""How many predictions' worth of weight a rule's overall confidence has in its confidence for one start."""
SUPPORT_LEVELS, LEVEL_OF_ONE, LEVELS_PER_LOG = 256, 200, 12
"""Answers are chosen by a counting sort of their log support. These give levels 9% apart, from 6e-8 to 100."""

PATH_KINDS = ("rule1", "rule2", "rule3", "text_rule")
"""Paths of one, two and three triples, and paths through text."""
CONSTANT_KINDS = ("start_constant", "start_word", "answer_constant", "answer_word")
"""Rules whose constant atom holds of the start or of the answer, and comes from the graph or from text."""
MEASURES = ("best", "sum", "pca", "weight")
"""Of a kind's rules: the best and the summed confidence, the best PCA confidence, and a weighted sum of those."""
SIGNALS = (
    *(f"{kind}_{measure}" for kind in PATH_KINDS + CONSTANT_KINDS for measure in MEASURES),
    *(f"{kind}_local" for kind in PATH_KINDS),
    *("rule_confidence", "rule_support", "rule_support_share", "rule_support_lead"),
    *("rule_support_margin", "rival_support", "rival_confidence"),
)
"""The columns that `apply_rules` writes. Support is the sum over all rules of confidence times PCA confidence.

The margin is an answer's support over the sum of its own and its best rival's. The lead is the same but for a rounding
fault, which stored trees have learnt. Rivals are the query's other unknown answers.
"""
PER_KIND = len(MEASURES)
START_CONSTANT, ANSWER_CONSTANT = SIGNALS.index("start_constant_best"), SIGNALS.index("answer_constant_best")
LOCAL = SIGNALS.index("rule1_local")
CONFIDENCE, SUPPORT, SHARE, LEAD, MARGIN, RIVAL_SUPPORT, RIVAL_CONFIDENCE = range(len(SIGNALS) - 7, len(SIGNALS))
TOUCHED, KNOWN, CHOSEN = 1, 2, 4
"""The flags of `Memory.state`."""

compiled = compiler(fastmath={"reassoc"}, _nrt=False)


class PathRules(NamedTuple):
    """The path rules that predict one directed relation. `kinds` are positions in PATH_KINDS."""

    bodies: Ints
    kinds: Ints
    confidence: Floats
    pca_confidence: Floats


class AtomIndex(NamedTuple):
    """Which entities hold which constant atoms, such as `born in Lyon`."""

    by_entity: SparseRows
    holders: SparseRows
    first_from_text: int


class ConstantRules(NamedTuple):
    """Rules such as `born in Lyon => citizen of France`, whose body is a constant atom."""

    counts: SparseRows
    """How many of an atom's holders have an entity as their answer: by atom, or transposed."""
    to_confidence: Floats
    to_pca_confidence: Floats
    """By atom, the factors that turn such a count into a confidence and into a PCA confidence."""


class RuleSet(NamedTuple):
    """All the rules that predict one directed relation."""

    relation: int
    paths: PathRules
    on_start: ConstantRules
    on_answer: ConstantRules


class Votes(NamedTuple):
    """What the rules say about some pairs of a start and an answer."""

    pairs: Pairs
    signals: Floats
    """Shape (n, len(SIGNALS))."""
    best_rule: Ints
    """Where a pair's confidence is not 0, its most confident rule.

    That is a path rule's position, or ~(2 * atom + side), where side is 0 for the start and 1 for the answer.
    """


class Memory(NamedTuple):
    """Working arrays with an entry for each node. The first four have a row for each edge of a path."""

    reached: Ints
    marks: Ints
    via: Ints
    """The only node from which a node was reached, or -1 if there were several."""
    probability: Floats
    signals: Floats
    touched: Ints
    state: Ints
    best_rule: Ints


def allocate_memory(n_nodes: int, longest_body: int = LONGEST_BODY) -> Memory:
    """Return clean working memory for one thread."""
    size = max(n_nodes + 1, SUPPORT_LEVELS)
    reached, marks, via = np.zeros((3, longest_body, size), np.int64)
    touched, state, best_rule = np.zeros((3, size), np.int64)
    probability, signals = np.zeros((longest_body, size), np.float32), np.zeros((size, SUPPORT + 1), np.float32)
    return Memory(reached, marks, via, probability, signals, touched, state, best_rule)


@compiled
def _span(adjacency: Adjacency, node: int, relation: int) -> tuple[int, int]:
    """Return the range of `adjacency.targets` that a directed relation reaches from a node."""
    for group in range(adjacency.groups[node], adjacency.groups[node + 1]):
        if adjacency.relations[group] == relation:
            return adjacency.edges[group], adjacency.edges[group + 1]
    return 0, 0


@compiled
def _follow(adjacency: Adjacency, memory: Memory, start: int, body: Ints, hubs: bool) -> tuple[int, int, int, int]:
    """Walk a body from a node. Return the last level, its number of nodes, the edges crossed and the hubs skipped.

    At that level `reached` lists the nodes, and `probability` holds each one's chance under a random walk.
    """
    reached, marks, via, probability = memory.reached, memory.marks, memory.via, memory.probability
    low, high = _span(adjacency, start, body[0])
    size = level = skipped = 0
    for node in adjacency.targets[low:high]:
        if node != start:
            reached[0, size], probability[0, node], via[0, node] = node, 1 / (high - low), -1
            size += 1
    crossed = size
    while size and level + 1 < len(body) and body[level + 1] >= 0:
        level += 1
        widest = WIDEST_MIDDLE if level + 1 < len(body) and body[level + 1] >= 0 else WIDEST_END
        n_sources, size = size, 0
        for source in reached[level - 1, :n_sources]:
            low, high = _span(adjacency, source, body[level])
            is_skipped = high - low > widest and not hubs
            skipped += is_skipped
            if high == low or is_skipped:
                continue
            crossed += high - low
            share, only_way_in = probability[level - 1, source] / (high - low), via[level - 1, source]
            for edge in range(low, high):
                node = adjacency.targets[edge]
                if node == start or node == source or node == only_way_in:  # noqa: SIM109  A tuple is slower here.
                    continue
                if marks[level, node]:
                    probability[level, node] += share
                    via[level, node] = -1
                else:
                    reached[level, size], probability[level, node], via[level, node] = node, share, source
                    marks[level, node] = 1
                    size += 1
        for i in range(size):
            marks[level, reached[level, i]] = 0
    return level, size, crossed, skipped


@compiled
def count_rule(
    adjacency: Adjacency, memory: Memory, head: int, body: Ints, starts: Ints, budget: int, hubs: bool
) -> tuple[int, int, int, int, int]:
    """Return the first five fields of `RuleCounts`. Counting stops once `budget` edges have been crossed."""
    support = predictions = pca_predictions = tried = all_skipped = 0
    is_answer = memory.marks[0]
    while tried < len(starts) and budget >= 0:
        level, size, crossed, skipped = _follow(adjacency, memory, starts[tried], body, hubs)
        low, high = _span(adjacency, starts[tried], head)
        predictions += size
        if size and high > low:
            pca_predictions += size
            for edge in range(low, high):
                is_answer[adjacency.targets[edge]] = 1
            for i in range(size):
                support += is_answer[memory.reached[level, i]]
            for edge in range(low, high):
                is_answer[adjacency.targets[edge]] = 0
        tried += 1
        budget -= crossed
        all_skipped += skipped
    return support, predictions, pca_predictions, tried, all_skipped


@compiled
def _vote(
    memory: Memory, n_touched: int, node: int, rule: int, column: int, confidence: float, pca: float, weight: float
) -> int:
    """Add one rule's vote to the four MEASURES from `column` on, and return the number of touched nodes."""
    if not memory.state[node] & TOUCHED:
        memory.state[node] |= TOUCHED
        memory.touched[n_touched] = node
        n_touched += 1
    signals = memory.signals
    signals[node, column] = max(signals[node, column], confidence)
    signals[node, column + 1] += confidence
    signals[node, column + 2] = max(signals[node, column + 2], pca)
    signals[node, column + 3] += weight
    signals[node, SUPPORT] += confidence * pca
    if confidence > signals[node, CONFIDENCE]:
        signals[node, CONFIDENCE], memory.best_rule[node] = confidence, rule
    return n_touched


@compiled
def _fire(adjacency: Adjacency, memory: Memory, atoms: AtomIndex, rules: RuleSet, start: int) -> int:
    """Add every rule's votes for one start to `memory.signals`, and return how many nodes `memory.touched` lists.

    A known answer's own triple is taken out of each count.
    """
    state, signals = memory.state, memory.signals
    low, high = _span(adjacency, start, rules.relation)
    for edge in range(low, high):
        state[adjacency.targets[edge]] = KNOWN | TOUCHED
        memory.touched[edge - low] = adjacency.targets[edge]
    n = high - low

    paths = rules.paths
    for rule in range(len(paths.bodies)):
        level, size, _, _ = _follow(adjacency, memory, start, paths.bodies[rule], False)
        confidence, pca, kind = paths.confidence[rule], paths.pca_confidence[rule], paths.kinds[rule]
        hits = 0
        for node in memory.reached[level, :size]:
            hits += state[node] & KNOWN > 0
        for node in memory.reached[level, :size]:
            n = _vote(memory, n, node, rule, PER_KIND * kind, confidence, pca, pca * memory.probability[level, node])
            # The rule's confidence on this start's other predictions, drawn towards its confidence on all.
            other_hits = hits - (state[node] & KNOWN > 0)
            local = (other_hits + LOCAL_PRIOR * confidence) / (size - 1 + LOCAL_PRIOR)
            signals[node, LOCAL + kind] = max(signals[node, LOCAL + kind], local)

    held, (counts, to_confidence, to_pca) = atoms.by_entity, rules.on_start
    for atom in held.columns[held.starts[start] : held.starts[start + 1]]:
        column = START_CONSTANT + PER_KIND * (atom >= atoms.first_from_text)
        for entry in range(counts.starts[atom], counts.starts[atom + 1]):
            node = counts.columns[entry]
            right = np.float32(counts.counts[entry] - (state[node] & KNOWN > 0))
            pca = right * to_pca[atom]
            n = _vote(memory, n, node, ~(2 * atom), column, right * to_confidence[atom], pca, pca * pca)

    holders, (counts, to_confidence, to_pca) = atoms.holders, rules.on_answer
    for entry in range(counts.starts[start], counts.starts[start + 1]):
        atom = counts.columns[entry]
        column = ANSWER_CONSTANT + PER_KIND * (atom >= atoms.first_from_text)
        for node in holders.columns[holders.starts[atom] : holders.starts[atom + 1]]:
            right = np.float32(counts.counts[entry] - (state[node] & KNOWN > 0))
            pca = right * to_pca[atom]
            n = _vote(memory, n, node, ~(2 * atom + 1), column, right * to_confidence[atom], pca, pca * pca)
    return n


@compiled
def _collect(memory: Memory, n_touched: int, given: Ints, wanted: int, prior: Floats, nodes: Ints, out: Floats) -> int:
    """Write out the given nodes and up to `wanted` unknown others with most support, clean up, and return how many."""
    signals, state, touched = memory.signals, memory.state, memory.touched
    size = len(given)
    for i in range(size):
        nodes[i] = given[i]
        state[given[i]] |= CHOSEN
    total = best = second = 1e-6  # Of the unknown answers' support. They start above 0, since they divide.
    best_node = surest_node = -1
    surest = second_surest = 0.0
    tally, levels = memory.marks[0], memory.reached[0]
    for i in range(n_touched):
        node, levels[i] = touched[i], 0
        if state[node] & KNOWN:
            continue
        # `best` keeps this product unrounded. So an answer whose prior is below 1 is not recognised as the best
        # below, and its lead stops at one half. Stored trees have learnt the feature in that form.
        support = signals[node, SUPPORT] = signals[node, SUPPORT] * np.float64(prior[node])
        total += support
        best_node = node if support > best else best_node
        best, second = max(best, support), max(second, min(best, support))
        confidence = signals[node, CONFIDENCE]
        surest_node = node if confidence > surest else surest_node
        surest, second_surest = max(surest, confidence), max(second_surest, min(surest, confidence))
        if wanted and not state[node] & CHOSEN:
            level = int(LEVEL_OF_ONE + LEVELS_PER_LOG * np.log(support + np.float32(1e-12)))
            levels[i] = min(max(level, 0), SUPPORT_LEVELS - 1)
            tally[levels[i]] += 1
    # `tally` becomes the number of nodes that each level may give. Level 0 gives none.
    for level in range(SUPPORT_LEVELS - 1, -1, -1):
        tally[level] = min(tally[level], wanted) if level else 0
        wanted -= tally[level]
    for i in range(n_touched):
        if tally[levels[i]]:
            tally[levels[i]] -= 1
            nodes[size] = touched[i]
            size += 1

    for i in range(size):
        node = nodes[i]
        for column in range(SUPPORT + 1):
            out[i, column] = signals[node, column]
        own, is_known = signals[node, SUPPORT], state[node] & KNOWN > 0
        out[i, SHARE] = own / (total + is_known * own)
        out[i, LEAD] = own / (own + (second if own == best and not is_known else best))
        rival = second if node == best_node else best
        out[i, MARGIN], out[i, RIVAL_SUPPORT] = own / (own + rival), rival
        out[i, RIVAL_CONFIDENCE] = second_surest if node == surest_node else surest
    for node in given:
        state[node] = 0
    for node in touched[:n_touched]:
        state[node] = 0
        for column in range(SUPPORT + 1):
            signals[node, column] = 0
    return size


@compiled
def apply_rules(
    adjacency: Adjacency,
    memory: Memory,
    atoms: AtomIndex,
    rules: RuleSet,
    starts: Ints,
    given: Pairs,
    wanted: Ints,
    prior: Floats,
    out: Votes,
) -> int:
    """Fill `out` with the votes on the given pairs and on `wanted` more for each start, and return their number.

    `starts` are sorted and distinct. An unknown answer's support is multiplied by its `prior`.
    """
    end = high = 0
    for query in range(len(starts)):
        low = high
        while high < len(given.starts) and given.starts[high] == starts[query]:
            high += 1
        n_touched = _fire(adjacency, memory, atoms, rules, starts[query])
        answers, signals = out.pairs.answers[end:], out.signals[end:]
        size = _collect(memory, n_touched, given.answers[low:high], wanted[query], prior, answers, signals)
        for i in range(size):
            out.pairs.starts[end + i], out.best_rule[end + i] = starts[query], memory.best_rule[answers[i]]
        end += size
    return end
