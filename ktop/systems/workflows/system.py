"""Finds the jobs that wait for other jobs and not for room."""

from collections.abc import Iterable, Iterator, Sequence

from ktop.kube.owners import PIPELINE_RUNS
from ktop.kube.refusal import refusal_in
from ktop.model.findings import Finding, Verdict
from ktop.model.job import Job
from ktop.model.store import Edit, Store
from ktop.model.system import Context, Judgement, Scope, System
from ktop.systems.workflows.locks import NAME, LockJudge
from ktop.systems.workflows.wording import WORDING, WaitsForTasks

_LOCKS = "locks"


class Workflows(System):
    """All locks are one scope, since they may cross namespaces. Each PipelineRun is one, with its waiting TaskRuns."""

    name = NAME
    wording = WORDING

    def scopes_of(self, store: Store, job: Job) -> Iterator[Scope]:
        if job.locks.held or job.locks.awaited:
            yield _LOCKS
        if job.awaited_tasks:
            yield job.uid
        launcher = job.members.owner.meta.owner if job.members.owner else None
        if job.waits and launcher and (launcher.group, launcher.kind) == (PIPELINE_RUNS.group, PIPELINE_RUNS.name):
            yield launcher.uid

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        return ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return ()

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        if scope == _LOCKS:
            return Judgement(findings=LockJudge(jobs, context).findings())
        return Judgement(findings={job.uid: _behind_its_tasks(job, context) for job in jobs if job.awaited_tasks})


def _behind_its_tasks(pipeline: Job, context: Context) -> Finding:
    """Of a task's verdict, all that is known here is the outlook of its pod."""
    tasks = [context.all_jobs[uid] for uid in pipeline.awaited_tasks if uid in context.all_jobs]
    hopeless = [task for task in tasks if context.cannot_run(task)]
    named = hopeless or tasks
    refusal = next((refusal_in(task.refusal.text) for task in named if task.refusal), "")
    all_start = bool(tasks) and all(context.pod_outlooks.get(task.uid) == "delayed" for task in tasks)
    verdict: Verdict = "starts" if all_start else "unknown"
    return Finding(
        verdict="stuck" if hopeless else verdict,
        reason=WaitsForTasks(tuple(task.name for task in named), refusal),
        system=NAME,
        blockers=tuple(task.uid for task in named),
    )
