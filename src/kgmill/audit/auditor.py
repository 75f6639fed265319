"""One session of the audit: it draws the samples, consults the ledger, and records what the labels decide."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain

import pyarrow as pa

from kgmill.audit.change_outcome import ChangeCheck
from kgmill.audit.changes.samples import ChangeSamples, SliceSample, examined_triples, latest_check
from kgmill.audit.findings import Purpose, Samples
from kgmill.audit.history.additions import Curator
from kgmill.audit.history.attempts import AttemptHistory, UnchangedError
from kgmill.audit.history.deleted_units import DeletedUnits, find_deleted_units
from kgmill.audit.history.frames import NEW_TRIPLES, Parts, draw_frames, whole_graph, with_optional_parts
from kgmill.audit.history.ledger import BASE, Check, Event, Ledger, Restart, locked
from kgmill.audit.history.replacements import note_replacements
from kgmill.audit.history.rounds import RoundState
from kgmill.audit.history.versions import Versions, new_triples, track_versions
from kgmill.audit.opening import NextRound, Rounds, stored_rounds
from kgmill.audit.outcome import Gate, Outcome, RoundQueue
from kgmill.audit.paths import AuditPaths
from kgmill.audit.prospects import Prospects
from kgmill.audit.review import Review
from kgmill.audit.sampling.columns import Population
from kgmill.audit.sampling.ordering import as_table, as_triples
from kgmill.audit.sampling.relations import query
from kgmill.audit.sampling.salt import derive, read_salt
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics.estimator import stopping_rule
from kgmill.audit.surveys import Survey, survey_graph, survey_top_answers
from kgmill.errors import KgmillError
from kgmill.graph.tables import RENAMED, read_table
from kgmill.io.sql import Connection, database, parquet
from kgmill.labels.oracles import Oracle, open_oracle
from kgmill.labels.store import Triple
from kgmill.logic.constraints.settings import ConstraintSettings

MEMORY = "3GB"
"""DuckDB spills to the disk beyond this."""
_AS_SPELT_BEFORE = """
    select if(r.turned, coalesce(t.old, tail), coalesce(h.old, head)) as head, coalesce(r.old, relation) as relation,
        if(r.turned, coalesce(h.old, head), coalesce(t.old, tail)) as tail
    from triples left join renamed h on h.new = head left join renamed r on r.new = relation
    left join renamed t on t.new = tail
"""


class Auditor:
    """The audit of a graph as it is now. `auditing` makes one, and holds the ledger's lock while it is in use."""

    def __init__(
        self, paths: AuditPaths, settings: AuditSettings, db: Connection, ledger: Ledger, oracle: Oracle, salt: str
    ) -> None:
        self.paths = paths
        self.settings = settings
        self.ledger = ledger
        self.oracle = oracle
        self.master_salt = salt
        self._db = db
        self._triples = parquet(db, paths.graph / "triples")
        self._whole = whole_graph(self._triples)
        self.source = self._whole.censuses[BASE]
        """The size and the hash of the graph."""
        self._history = self._read_history()
        self._curator = Curator(db, ledger, oracle, paths.graph)

    @cached_property
    def samples(self) -> Samples:
        """Return the samples of the gates, the estimates and the rounds. They can be used after the session ends."""
        settings, deleted = self.settings, self._deleted
        salt = derive(self.master_salt, BASE, self._history.salt_number)
        depth = max(settings.max_labels, stopping_rule(settings.estimate).depth) + len(deleted.in_base)
        frames = draw_frames(self._db, self._parts, deleted, salt, depth)
        self.oracle.look_up([triple for frame in frames for triple in frame.order])
        surveys: dict[Purpose, Survey] = {}
        if settings.estimate.design:
            arrivals = self._versions.arrivals if self._versions else None
            population = Population(self._db, self._triples, settings.estimate.scores, self.paths.suspects, arrivals)
            surveys["estimate"] = survey_graph(
                population, self.source.size, frames[0], deleted, settings.estimate, salt
            )
        if settings.top_answers:
            top_answers = survey_top_answers(self._db, self.paths.top_answers, settings.estimate, self.master_salt)
            surveys |= {"top answers": top_answers} if top_answers else {}
        rounds, prospects = self._stored_rounds(), Prospects(self.paths, settings, self.oracle)
        failed = self._history.failure is not None
        rule, examined = self._history.rule, frozenset(examined_triples(self.ledger))
        return Samples(
            self.oracle, rule, frames, deleted.labels, failed, surveys, rounds, prospects, self.changes, examined
        )

    @cached_property
    def changes(self) -> ChangeSamples | None:
        """Return the slices' samples, if the last run on this graph held or blocked a change."""
        check = self._change_check
        if not check or check.body.verdict == "pass":
            return None
        return ChangeSamples(SliceSample.recorded(check), self.oracle)

    def withheld_so_far(self) -> pa.Table:
        """Return the triples found wrong, without running the graph's gates."""
        return self._curator.withheld(self._curator.found_wrong(examined_triples(self.ledger)))

    def review(self, may_open: bool = True, constraints: ConstraintSettings | None = None) -> Review:
        """Run every gate on the labels so far, and record the results. Rounds move on once the graph passes."""
        check = self._history.failure or self._check()
        passed = check.body.verdict == "pass"
        if passed and may_open:
            self.move_rounds_on()
        rounds, wrong, releasable = self._curate(passed)
        additions = self._curator.within(constraints, releasable) if constraints else releasable
        return Review(
            paths=self.paths,
            history=self._history,
            may_restart=self._may_restart(),
            source_size=self.source.size,
            check=check,
            samples=self.samples,
            rounds=rounds,
            additions=additions,
            breaching=len(releasable) - len(additions),
            withheld=self._curator.withheld(wrong),
            changes=self._change_check.body if self._change_check else None,
        )

    def conclusion(self) -> Outcome:
        """Return the outcome that an audit would give now. It is recorded, but no sheet or output is written."""
        return self.review().outcome(sheet=None)

    def bring_up_to_date(self) -> None:
        """Record the samples before anyone sees them, and move the rounds on if their time has come."""
        if not self.changes:  # The graph's own gates wait for a change to pass, so that undoing it leaves no mark.
            self.review()

    def move_rounds_on(self) -> None:
        """Open each queue's first round, and follow each finished lesson with the next or with the frozen ranking."""
        for queue in self.paths.queues():
            if not self.samples.rounds_of[queue]:
                self._move_on(queue)
            while (own := self.samples.rounds_of[queue]) and own[-1].state(latest=True).has_learnt:
                self._move_on(queue)

    def new_round(self) -> int:
        """Open rounds on the unreleased candidates and implied facts, which closes any that are open, and count them.

        A round that is still being taught goes on, since it will freeze today's candidates.
        """
        _, _, additions = self._curate(passed=False)
        if not (count := sum(self._move_on(queue, additions) for queue in self.paths.queues())):
            raise KgmillError("There is no candidate that is neither released nor rejected, so no round was opened.")
        return count

    def restart(self, reason: str) -> float:
        """Record a restart, after which this session's samples are out of date. Return the new attempt's risk."""
        if not self._history.steps:
            raise KgmillError(f"There is no audit to restart. `{self.paths.rerun}` starts one.")
        if not self._may_restart():
            raise UnchangedError(
                "The graph is unchanged since it was audited, and a new sample would only give it a second chance. "
                "Repair the source first."
            )
        self.ledger.note(Restart(salt_number=self._history.salt_number + 1, source=self.source.hash, reason=reason))
        return self._read_history().rule.risk

    def _read_history(self) -> AttemptHistory:
        return AttemptHistory.of(self.ledger, self.source.hash, self.settings, self.oracle)

    def _may_restart(self) -> bool:
        """Return whether the graph has changed since it was audited, and by more than the spelling of its ids."""
        renamed = read_table(self.paths.graph / RENAMED)
        hashes = [self.source.hash]
        if len(renamed):
            as_before = query(self._db, _AS_SPELT_BEFORE, triples=self._triples, renamed=renamed)
            hashes.append(whole_graph(as_before).censuses[BASE].hash)
        return all(AttemptHistory.of(self.ledger, each, self.settings, self.oracle).may_restart for each in hashes)

    @cached_property
    def _change_check(self) -> Event[ChangeCheck] | None:
        return latest_check(self.ledger, self.paths) if self.settings.changes.enabled else None

    @cached_property
    def _versions(self) -> Versions | None:
        is_tracked = self.settings.gates.new_triples or self.settings.estimate.update != "reuse"
        return track_versions(self._db, self.ledger, self._triples, self.source.hash) if is_tracked else None

    @cached_property
    def _parts(self) -> Parts:
        new, cleared = None, self._history.cleared
        if self._versions and cleared and self.settings.gates.new_triples:
            new = new_triples(self._db, self._triples, self._versions, cleared)
        return with_optional_parts(self._whole, self._triples, self.settings.gates, new)

    @cached_property
    def _deleted(self) -> DeletedUnits:
        return find_deleted_units(self._db, self._history, self._parts.triples, list(self._parts.censuses))

    def _check(self) -> Event[Check]:
        """Run the graph's gates, and record the result with their samples."""
        samples = self.samples
        decisions = samples.decisions()
        verdict = samples.verdict(decisions)
        gates = [Gate.of(each, f.name, f.census.hash) for each, f in zip(decisions, samples.frames, strict=True)]
        # New triples that are too few for a gate of their own stay new.
        has_new_gate = any(gate.name.startswith(NEW_TRIPLES) for gate in gates)
        are_waiting = self.settings.gates.new_triples and self._history.cleared and not has_new_gate
        check = Check(
            salt=_fingerprint(self.master_salt),
            salt_number=self._history.salt_number,
            labeller=self.oracle.identity,
            source=self.source.hash,
            verdict=verdict,
            gates=gates,
            optional=self.settings.gates,
            departed=len(self._deleted.in_base),
            cleared=self._versions.current if self._versions and verdict == "pass" and not are_waiting else None,
        )
        return self.ledger.note(check, samples.check_table(sorted(self._deleted.in_base)))

    def _curate(self, passed: bool) -> tuple[list[RoundState], dict[Triple, str], pa.Table]:
        """Return each round's state, the triples found wrong, and the additions that may be released."""
        for stored in chain(*self.samples.rounds_of.values()):
            stored.settle(self.ledger)
        rounds = self.samples.round_states()
        self._curator.note_adopted(rounds, passed)
        note_replacements(self.ledger, self.oracle)
        for queue, file in self.paths.queues().items():
            self._curator.note_approved(queue, file, rounds)
        wrong = self._curator.found_wrong(self.samples.examined())
        if passed:
            self._curator.note_rejections(wrong)
        return rounds, wrong, self._curator.releasable(rounds, wrong)

    def _move_on(self, queue: RoundQueue, additions: pa.Table | None = None) -> int:
        """Record a queue's next lesson or frozen ranking, and return how many triples were open to it."""
        rounds = self.samples.round_states()
        wrong = self._curator.found_wrong(self.samples.examined())
        if additions is None:
            additions = self._curator.releasable(rounds, wrong) if rounds else as_table([])
        proposed = read_table(self.paths.queues()[queue])
        eligible = self._curator.eligible(proposed, [*wrong, *as_triples(additions)])
        upcoming = NextRound.after(queue, rounds, self.paths, self.settings, self.oracle, wrong)
        if len(eligible) or upcoming.taught:
            self.ledger.note(*upcoming.record(proposed, eligible))
            self.samples.rounds_of = self._stored_rounds()
        return len(eligible)

    def _stored_rounds(self) -> Rounds:
        return stored_rounds(self._db, self.ledger, self.master_salt, self.settings, self.oracle)


@contextmanager
def auditing(paths: AuditPaths, settings: AuditSettings) -> Iterator[Auditor]:
    """Yield an auditor, and hold the ledger's lock meanwhile."""
    salt = read_salt(paths.salt)
    if not (paths.graph / "triples").is_dir():
        raise KgmillError(f"There is no graph in {paths.graph} yet. `{paths.rerun}` reads the sources.")
    with locked(paths.audits) as ledger, database(MEMORY) as db:
        if any(event.body.salt != _fingerprint(salt) for event in ledger.of(Check)):
            raise KgmillError(
                f"{paths.salt} is not the salt that the audits in {paths.audits} used, and a new salt would "
                "re-roll the sample. Restore it. To audit a repaired graph afresh, use `kgmill labels restart`."
            )
        with open_oracle(
            paths.labels,
            reference=settings.reference,
            label_file=settings.labels,
            tasks=ledger.handed_out() if settings.labels else (),
            downloads=paths.downloads,
        ) as oracle:
            oracle.follow_renames(paths.graph)
            yield Auditor(paths, settings, db, ledger, oracle, salt)


def _fingerprint(salt: str) -> str:
    """Return a hash by which the ledger recognises the master salt without holding it."""
    return derive(salt, "fingerprint")
