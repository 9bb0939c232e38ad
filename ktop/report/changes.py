"""Each change of a what-if in words, as something to do."""

from collections.abc import Sequence

from ktop.kube.kubectl import shell_line, written_quantity
from ktop.monitor.picture import Picture
from ktop.monitor.what_if import changes
from ktop.monitor.what_if.applying import Step
from ktop.monitor.what_if.changes import Change, JobName
from ktop.monitor.what_if.jobs import pods_of
from ktop.report import units


def command_for(steps: Sequence[Step], cluster_flags: Sequence[str] = ()) -> str | None:
    """One line that makes all of the changes, or None if kubectl cannot make one of them."""
    if not all(step.commands for step in steps):
        return None
    return shell_line((command for step in steps for command in step.commands), cluster_flags)


def with_user(picture: Picture, job: JobName) -> str:
    view = picture.jobs.get(job.uid)
    return f"{job}{units.aside(view.job.user if view else '')}"


def change_in_words(picture: Picture, change: Change, subject: str = "") -> str:
    """It starts in lower case. The job whose uid is `subject` is called "it"."""

    def called(job: JobName) -> str:
        return "it" if job.uid == subject else str(job)

    match change:
        case changes.Stop(job):
            return f"stop {with_user(picture, job)}"
        case changes.Submit(file):
            return f"submit {file}"
        case changes.SetPriority(job, name):
            return f"give {called(job)} priority class {name}"
        case changes.Move(job, queue):
            return f"move {called(job)} to queue {queue}"
        case changes.SetPods(job, count):
            instead = f" instead of {pods_of(picture.jobs[job.uid].job):,}" if job.uid in picture.jobs else ""
            return f"run {called(job)} with {units.counted(count, 'pod')}{instead}"
        case changes.SetQuota():
            return _quota_in_words(change)
        case changes.Drain(node):
            return f"drain node {node}"
        case changes.Uncordon(node):
            return f"uncordon node {node}"
        case changes.AddNodes(like, count):
            return f"add {units.counted(count, 'node')} like {like}"
        case changes.ResumeQueue(queue):
            return f"resume queue {queue.title}"
        case changes.ResumeJob(job):
            return f"resume {called(job)}"
    assert isinstance(change, changes.Patch)
    return f"patch {change.kind.name} {'/'.join(filter(None, (change.namespace, change.name)))}"


def _quota_in_words(change: changes.SetQuota) -> str:
    line, was = change.line, change.was
    amount = line.amount or 0
    quota = f"the {units.label(line.resource)} quota of {line._replace(flavor='').queue}{units.aside(line.flavor)}"
    new = written_quantity(line.resource, amount)
    if was is None or was == amount:
        return f"set {quota} to {new}"
    verb = "raise" if amount > was else "lower"
    return f"{verb} {quota} by {written_quantity(line.resource, abs(amount - was))}, to {new}"
