"""PKGC and DRaM, which are too slow for more than a shortlist, and to train again on each fold."""

from collections import defaultdict

from kgmill.fusion.member import Context
from kgmill.fusion.members.stored import StoredMember
from kgmill.fusion.trees import logit
from kgmill.graph.adjacency import Floats, Ints
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Triples
from kgmill.models.scoring import Scorer
from kgmill.models.store import RULES

DRAM_SCORE_RANGE = (1e-6, 0.999)
"""DRaM's scores reach 0 and 1, which have no finite log-odds."""


class PkgcMember(StoredMember):
    """Reads each triple of a shortlist as a sentence."""

    name = stage = "pkgc"
    is_independent = True

    def refit(self, triples: Triples) -> None:
        return None

    def rerank(self, rows: Ints) -> Floats:
        return self.model.score_shortlists(rows[:, :2], rows[:, 2:])[:, 0]


class DramMember(StoredMember):
    """Reranks a shortlist by its learnt rules, and offers their bodies to be counted with the mined ones."""

    name = stage = "dram"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        ids = context.vocabulary.relations["id"].to_pylist()
        numbers = {identifier: number for number, identifier in enumerate(ids)}
        self.seed_rules = bodies = defaultdict[int, list[list[int]]](list)
        for rule in read_table(self._folder / RULES).to_pylist():
            atoms = zip(rule["body"], rule["inverted"], strict=True)
            body = [numbers[relation] + is_inverted * len(ids) for relation, is_inverted in atoms]
            bodies[numbers[rule["head"]]].append(body)

    def refit(self, triples: Triples) -> None:
        return None

    def rerank(self, rows: Ints) -> Floats:
        return logit(self.model.score_shortlists(rows[:, :2], rows[:, 2:])[:, 0].clip(*DRAM_SCORE_RANGE))

    def scorer(self) -> Scorer:
        return self.model
