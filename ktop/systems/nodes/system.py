"""The nodes, as the monitor sees them."""

from collections.abc import Collection, Iterable, Sequence

from ktop.kube.node import AUTOSCALER_STATUS, NODES
from ktop.model.cluster import changes_node_room, requested_on
from ktop.model.job import Job
from ktop.model.queues import NodeRoom
from ktop.model.store import Edit, Store
from ktop.model.system import Context, Judgement, Scope, System
from ktop.systems.nodes.scheduler import Scheduler
from ktop.systems.nodes.verdicts import GATE, NodeJudge


class Nodes(System):
    """One scope, which holds the jobs that wait and those that never leave."""

    name = GATE
    title = "Nodes"
    kinds = (NODES, AUTOSCALER_STATUS)

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        return (GATE,) if (job.waits or job.stays(False)) and not job.runs_elsewhere else ()

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        return (GATE,) if changes_node_room(edit) else ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return (GATE,)

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        judge = NodeJudge(jobs, context)
        findings = {job.uid: finding for job in jobs if job.waits and (finding := judge.finding(job))}
        findings |= judge.behind_earlier_drafts(findings)
        waiting = [
            context.all_jobs[uid]
            for uid, finding in findings.items()
            if (finding.verdict, finding.cause) == ("starts", "nodes")
        ]

        def play(_: object) -> Scheduler:
            room = {name: judge.free[name] for name in judge.nodes}
            return Scheduler(room, judge.eligible, context.all_jobs.values(), waiting)

        return Judgement(
            findings=findings,
            unchecked=() if judge.sees_use else (GATE,),
            play=play if waiting else None,
            nodes=[
                NodeRoom(node, requested_on(context.store, name) if judge.sees_use else None)
                for name, node in judge.nodes.items()
            ],
        )

    def neighbours(self, store: Store, job: Job) -> Collection[str] | None:
        return None if job.has_unplaced_pods and not job.queued and job.unschedulable else ()
