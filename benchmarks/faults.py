"""Seeded faults of an import, for benchmarks/changes.py. A triple is true if the sound graph has it.

Each fault hits at least 20 triples and a tenth of a relation. Sound triples arrive with it, as they would on a real
night: 1% of the graph, or 0.2% on each night of the slow fault.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

LEAST_TRIPLES, LEAST_SHARE = 20, 0.1
SOUND_SHARE, SOUND_SHARE_OF_SLOW_NIGHT = 0.01, 0.002


@dataclass
class Damage:
    """What a fault has done to the sound graph so far."""

    lost: set = field(default_factory=set)
    false: set = field(default_factory=set)
    delivered: set = field(default_factory=set)
    """The true triples of a new source, which the graph lacked before."""


class Graph:
    def __init__(self, triples, types):
        self.listed, self.triples = sorted(triples), set(triples)
        self.by_relation, self.by_type = defaultdict(list), defaultdict(set)
        for triple in self.listed:
            self.by_relation[triple[1]].append(triple)
        for entity, names in types.items():
            for name in names or ():
                self.by_type[name].add(entity)
        if not self.by_type:
            # With no types, entities are alike if they share a relation or one value of it.
            for head, relation, tail in self.listed:
                self.by_type[relation].add(head)
                self.by_type[f"{relation} {tail}"].add(head)
        self.types = sorted(name for name, members in self.by_type.items() if len(members) >= LEAST_TRIPLES)
        self.relations = sorted(name for name, rows in self.by_relation.items() if len(rows) >= 2 * LEAST_TRIPLES)

    def plan(self, fault, random):
        """Yield each night's graph, from the last sound one on, as the triples that it lacks and those that it adds."""
        while not self._is_large(nights := fault(self, self.by_relation[random.choice(self.relations)], random)):
            pass
        a_night = round(len(self.listed) * (SOUND_SHARE if len(nights) == 1 else SOUND_SHARE_OF_SLOW_NIGHT))
        touched = nights[-1].lost | nights[-1].delivered
        to_come = [t for t in random.sample(self.listed, a_night * len(nights)) if t not in touched]
        yield {*to_come, *nights[-1].delivered}, {}
        for number, damage in enumerate(nights, 1):
            added = dict.fromkeys(damage.false | damage.delivered, "new" if damage.delivered else "main")
            yield {*to_come[number * a_night :], *damage.lost, *damage.delivered}, added

    def rewritten(self, before, after):
        """Return the damage of writing `after` in place of the triples `before`."""
        return Damage(set(before) - set(after), set(after) - self.triples)

    def _is_large(self, nights):
        damage = nights[-1]
        hit = Counter(triple[1] for triple in damage.lost or damage.false | damage.delivered)
        return any(n >= max(LEAST_TRIPLES, LEAST_SHARE * len(self.by_relation[name])) for name, n in hit.items())


def how_many(rows, random):
    """Return a number of a relation's triples. Shares near a tenth are the likeliest, as they are the hardest."""
    return max(LEAST_TRIPLES, math.ceil(len(rows) * LEAST_SHARE ** random.random()))


def scrambled(graph, rows, random):
    chosen = random.sample(rows, how_many(rows, random))
    tails = random.sample([tail for _, _, tail in chosen], len(chosen))
    return [graph.rewritten(chosen, [(h, r, tail) for (h, r, _), tail in zip(chosen, tails, strict=True)])]


def off_by_one(graph, rows, random):
    chosen = rows[-how_many(rows, random) :]
    shifted = zip(chosen, chosen[1:] + chosen[:1], strict=True)
    return [graph.rewritten(chosen, [(head, relation, tail) for (head, relation, _), (_, _, tail) in shifted])]


def swapped(graph, rows, random):
    if sum((tail, relation, head) in graph.triples for head, relation, tail in rows) > len(rows) / 4:
        return [Damage()]  # Turning a symmetric relation round makes nothing false.
    chosen = random.sample(rows, how_many(rows, random))
    return [graph.rewritten(chosen, [(tail, relation, head) for head, relation, tail in chosen])]


def default_value(graph, rows, random):
    chosen = random.sample(rows, how_many(rows, random))
    [(commonest, _)] = Counter(tail for _, _, tail in rows).most_common(1)
    default = random.choice([commonest, random.choice(rows)[2]])
    return [graph.rewritten(chosen, [(head, relation, default) for head, relation, _ in chosen])]


def renamed(graph, rows, random):
    chosen, other = random.sample(rows, how_many(rows, random)), random.choice(graph.relations)
    return [graph.rewritten(chosen, [(head, other, tail) for head, _, tail in chosen])]


def half_wrong_source(graph, rows, random):
    true = set(random.sample(rows, math.ceil(how_many(rows, random) / 2)))
    guesses = ((random.choice(rows)[0], rows[0][1], random.choice(rows)[2]) for _ in range(4 * len(true)))
    false = [*dict.fromkeys(triple for triple in guesses if triple not in graph.triples)][: len(true)]
    return [Damage(false=set(false), delivered=true) if len(false) == len(true) else Damage()]


def dropped_type(graph, _, random):
    members = graph.by_type[random.choice(graph.types)]
    lost = {triple for triple in graph.listed if triple[0] in members}
    return [Damage(lost if len(lost) < len(graph.listed) * 0.9 else set())]


def slowly_spoilt(graph, rows, random):
    """It ends on the night when it reaches the least size of a fault, and must have been blocked by then."""
    nights, damage, waiting = [], Damage(), random.sample(rows, len(rows))
    while len(damage.lost) < max(LEAST_TRIPLES, LEAST_SHARE * len(rows)):
        damage = Damage(set(damage.lost), set(damage.false))
        for _ in range(math.ceil(len(rows) / 100)):
            head, relation, _ = triple = waiting.pop()
            while (spoilt := (head, relation, random.choice(random.choice([rows, graph.listed]))[2])) in graph.triples:
                pass
            damage.lost.add(triple)
            damage.false.add(spoilt)
        nights.append(damage)
    return nights


FAULTS = {
    "Values scrambled": scrambled,
    "A join off by one row": off_by_one,
    "Head and tail swapped": swapped,
    "One default value": default_value,
    "One relation renamed to another": renamed,
    "A new source that is half wrong": half_wrong_source,
    "A type's triples dropped": dropped_type,
    "1% of a relation spoilt each night": slowly_spoilt,
}
