"""Who starts at this very moment.

Each gate judges a job as if it alone came through the gates before. Here the jobs go through together, so that room
which one of them takes is not counted again for another.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ktop.model.editor import Entrant
from ktop.model.findings import Finding
from ktop.model.packing import Room
from ktop.model.placement import NODES_SYSTEM
from ktop.model.reasons import Deactivated, Preempting, Starting
from ktop.model.system import Judgement
from ktop.monitor.what_if.node_race import NodeRace
from ktop.monitor.what_if.trial import Trial


@dataclass
class Starts:
    """Jobs are named by uid."""

    proved: set[str] = field(default_factory=set)
    """Every gate lets these through."""
    as_far_as_seen: set[str] = field(default_factory=set)
    """These get through the gates that ktop can read, and there are others."""
    held_at: dict[str, str] = field(default_factory=dict)
    """The system that stops a job, or may, although its verdict finds nothing in its way."""
    evicted: dict[str, str] = field(default_factory=dict)
    """Each preempted job, with the one that preempts it."""
    at_the_nodes: dict[str, Entrant] = field(default_factory=dict)
    """All that get as far as the nodes, with their pods as the scheduler sees them."""
    room: Room = field(default_factory=dict)
    """What is free on the nodes afterwards."""

    def includes(self, uid: str) -> bool:
        return uid in self.proved or uid in self.as_far_as_seen


def is_clear(finding: Finding | None) -> bool:
    return finding is not None and finding.verdict == "starts" and isinstance(finding.reason, Starting | Preempting)


def who_starts(trial: Trial) -> Starts:
    """For a trial that has been judged."""
    starts = Starts()
    judged = dict(_with_their_judgements(trial))
    entrants = [Entrant(trial.jobs[uid]) for uid in judged]
    for system in trial.systems:
        of_system = {uid: each[system.name] for uid, each in judged.items() if system.name in each}
        arriving = [_at_gate(entrant, of_system.get(entrant.job.uid)) for entrant in entrants]
        if system.name == NODES_SYSTEM:
            race = NodeRace(trial, arriving)
            entrants, starts.room = race.placed, race.room
            starts.at_the_nodes = {entrant.job.uid: entrant for entrant in arriving}
        else:
            clear = [each for each in arriving if not _is_in_the_way(each.finding)]
            entrants = list(system.editor.let_through(trial.store, clear, of_system, trial.jobs, trial.now))
        passed = {entrant.job.uid for entrant in entrants}
        starts.held_at |= {each.job.uid: system.name for each in arriving if each.job.uid not in passed}
        starts.evicted |= {victim.job: entrant.job.uid for entrant in entrants for victim in entrant.victims}

    for entrant in entrants:
        uid = entrant.job.uid
        view = trial.views[uid]
        if entrant.lost_to_chance_at:
            starts.held_at[uid] = entrant.lost_to_chance_at
        elif view.finding and view.finding.verdict == "starts":
            (starts.as_far_as_seen if view.unchecked else starts.proved).add(uid)
    starts.held_at = {uid: system for uid, system in starts.held_at.items() if is_clear(trial.views[uid].finding)}
    return starts


def _is_in_the_way(finding: Finding | None) -> bool:
    return finding is not None and not finding.is_blind and not is_clear(finding)


def _with_their_judgements(trial: Trial) -> Iterator[tuple[str, Mapping[str, Judgement]]]:
    """The waiting jobs that may get past their queue, each with the judgements that have a finding on it, by system."""
    for uid, view in trial.views.items():
        finding = view.finding
        if not finding or isinstance(finding.reason, Deactivated):
            continue
        if _is_in_the_way(finding) and view.job.queued and view.job.admissions[0].system == finding.system:
            continue
        found = (each for each in trial.judgements_of(uid) if uid in each.findings)
        yield uid, {each.findings[uid].system or "": each for each in found}


def _at_gate(entrant: Entrant, judgement: Judgement | None) -> Entrant:
    return entrant._replace(finding=judgement.findings[entrant.job.uid] if judgement else None)
