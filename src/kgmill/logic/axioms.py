"""What the schema and the settings declare about the relations."""

from collections import defaultdict

import pyarrow as pa

from kgmill.errors import KgmillError
from kgmill.graph.lookup import EntityLookup
from kgmill.graph.vocabulary import Vocabulary
from kgmill.logic.settings import LogicSettings, StatedTraits
from kgmill.logic.traits import Step

FLAGS = {
    "symmetric": "symmetric",
    "transitive": "transitive",
    "functional": "one_tail",
    "inverse_functional": "one_head",
}
"""The trait that each axiom about one relation gives."""
LINKS = {"inverse": "inverse", "subproperty": "subproperty_of"}
"""The trait that each axiom about two relations gives."""


class Axioms:
    """The declared traits, with all that follows from them, even through relations that have no triples."""

    def __init__(self, schema: pa.Table, settings: LogicSettings, vocabulary: Vocabulary) -> None:
        self._stated = _by_id(settings, vocabulary)
        self._flags: set[tuple[str, str]] = set()
        links = set()
        for subject, axiom, other in zip(*schema.to_pydict().values(), strict=True):
            if axiom in FLAGS:
                self._flags.add((subject, FLAGS[axiom]))
            elif axiom in LINKS:
                links.add((subject, LINKS[axiom], other))
        for relation, stated in self._stated.items():
            self._flags |= {(relation, trait) for trait in FLAGS.values() if getattr(stated, trait)}
            links |= {(relation, trait, other) for trait in LINKS.values() for other in getattr(stated, trait) or ()}
        links |= {(relation, "inverse", relation) for relation, trait in self._flags if trait == "symmetric"}

        self._implies: dict[Step, set[Step]] = defaultdict(set)
        for relation, trait, other in links:
            turns = trait == "inverse"
            for premise, conclusion in [(relation, other), (other, relation)][: 1 + turns]:
                if self.allows(Step(premise, turns), conclusion):
                    for backwards in (False, True):
                        self._implies[Step(premise, backwards != turns)].add(Step(conclusion, backwards))

    def stated(self, relation: str) -> StatedTraits:
        """Return what the settings say of a relation, with other relations given by their ids."""
        return self._stated.get(relation) or StatedTraits()

    def consequences(self, premise: Step) -> set[Step]:
        """Return the other steps that join any two entities that this step joins."""
        found, waiting = {premise}, [premise]
        while waiting:
            new = self._implies.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        return found - {premise}

    def declares(self, relation: str, trait: str) -> bool:
        """Return whether `transitive`, `one_tail` or `one_head` is declared of a relation, or follows."""
        if (stated := getattr(self.stated(relation), trait)) is not None:
            return bool(stated)
        own = Step(relation)
        for step in {own, *self.consequences(own)}:
            # A subproperty of a one-valued relation is one-valued. Only an equivalent relation shares transitivity.
            if trait == "transitive":
                if (step.relation, trait) in self._flags and (step == own or own in self.consequences(step)):
                    return True
            elif (step.relation, "one_tail" if (trait == "one_tail") != step.backwards else "one_head") in self._flags:
                return True
        return False

    def stated_habit(self, premise: Step, conclusion: str) -> bool | None:
        """Return whether the settings say that the conclusions of a rule of one step are stored, if they say."""
        stated = self.stated(conclusion)
        if not premise.backwards:
            return stated.stores_subproperties
        return False if premise.relation == conclusion and stated.one_way else stated.stores_mirror

    def allows(self, premise: Step, conclusion: str) -> bool:
        """Return whether the settings leave room for a rule of one step."""
        of_premise, of_conclusion = self.stated(premise.relation), self.stated(conclusion)
        if not premise.backwards:
            return of_premise.subproperty_of is None or conclusion in of_premise.subproperty_of
        if premise.relation == conclusion:
            return of_premise.symmetric is not False and not of_premise.acyclic
        if conclusion in (of_premise.inverse or ()) or premise.relation in (of_conclusion.inverse or ()):
            return True
        return of_premise.inverse is None and of_conclusion.inverse is None


def _by_id(settings: LogicSettings, vocabulary: Vocabulary) -> dict[str, StatedTraits]:
    """Return the stated traits by relation id. A name that is no relation's raises an error."""
    lookup, ids = EntityLookup(vocabulary.relations, "relation"), vocabulary.relations["id"].to_pylist()
    stated: dict[str, StatedTraits] = {}
    for name, traits in settings.relations.items():
        relation = ids[lookup.find_all([name], "logic.relations")[0]]
        if relation in stated:
            raise KgmillError(f"logic.relations: {name!r} is the relation {relation!r}, which is there already.")
        resolved: dict[str, object] = {}
        for trait in LINKS.values():
            if (others := getattr(traits, trait)) is not None:
                names = [others] if isinstance(others, str) else others
                resolved[trait] = tuple(ids[i] for i in lookup.find_all(names, f"logic.relations.{name}.{trait}"))
        if traits.stores_closure:
            resolved["transitive"] = True
        stated[relation] = traits.model_copy(update=resolved)
    return stated
