"""Each change of a what-if in words, as something to do."""

from collections.abc import Sequence

from ktop.kube.kubectl import shell_line, written_quantity
from ktop.kube.topology import level_noun
from ktop.model import purposes
from ktop.monitor.picture import Picture
from ktop.monitor.what_if import changes
from ktop.monitor.what_if.applying import Step
from ktop.monitor.what_if.changes import Change, JobName
from ktop.report import units


def command_for(steps: Sequence[Step], cluster_flags: Sequence[str] = ()) -> str | None:
    """One line that makes all of the changes, or None if kubectl cannot make one of them."""
    if not all(step.commands for step in steps):
        return None
    return shell_line((command for step in steps for command in step.commands), cluster_flags)


def _with_user(picture: Picture, job: JobName) -> str:
    view = picture.jobs.get(job.uid)
    return f"{job}{units.aside(view.job.user if view else '')}"


def changes_in_words(picture: Picture, alike: Sequence[Change], subject: str) -> str:
    """Several stops, several nodes to uncordon, or several raises in one queue are said as one."""
    first = alike[0]
    if len(alike) == 1:
        return change_in_words(picture, first, subject)
    if isinstance(first, changes.SetQuota):
        raises = (each for each in alike if isinstance(each, changes.SetQuota))
        amounts = units.listed(f"{units.label(each.line.resource)} {_difference(each)}" for each in raises)
        return f"raise the quotas of {_queue_of(first)}: {amounts}"
    if isinstance(first, changes.Stop):
        return "stop " + units.listed(_with_user(picture, each.job) for each in alike if isinstance(each, changes.Stop))
    return "uncordon nodes " + units.listed(each.arguments[1] for each in alike)


def change_in_words(picture: Picture, change: Change, subject: str = "") -> str:
    """It starts in lower case. The job whose uid is `subject` is called "it"."""

    def called(job: JobName) -> str:
        return "it" if job.uid == subject else str(job)

    match change:
        case changes.Stop(job):
            return f"stop {_with_user(picture, job)}"
        case changes.Submit(file):
            return f"submit {file}"
        case changes.SetPriority(job, name):
            return f"give {called(job)} priority class {name}"
        case changes.Move(job, queue):
            return f"move {called(job)} to queue {queue}"
        case changes.SetPods(job, count):
            instead = f" instead of {picture.jobs[job.uid].job.pod_count:,}" if job.uid in picture.jobs else ""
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
    name = "/".join(filter(None, (change.namespace, change.name)))
    if change.purpose:
        return _purpose_in_words(change.purpose, job="it" if subject else name)
    return f"patch {change.kind.name} {name}"


def _purpose_in_words(purpose: purposes.Purpose, job: str) -> str:
    its = "its" if job == "it" else f"{job}'s"
    match purpose:
        case purposes.Resize(resource, amount, was, per):
            new, old = (written_quantity(resource, each) for each in (amount, was))
            return f"give each of {its} {per}s {new} {units.label(resource)} instead of {old}"
        case purposes.Rename(noun, wrong, right):
            return f"change {its} {noun} from {wrong} to {right}"
        case purposes.Tolerate(taint):
            return f"let {its} pods tolerate the taint {taint}"
        case purposes.DropSelector(key):
            return f"drop {its} node selector {key}"
        case purposes.DropAffinity():
            return f"drop {its} required node affinity"
        case purposes.UseFlavor(flavor):
            return f"send {its} pods to the {flavor} nodes"
        case purposes.LoosenTopology(was, required) if required:
            return f"require one {level_noun(required)} for {its} pods instead of one {level_noun(was)}"
        case purposes.LoosenTopology(was):
            return f"prefer one {level_noun(was)} for {its} pods instead of requiring it"
        case purposes.AdmitNamespace(namespace, queue):
            return f"let namespace {namespace} use queue {queue}"
        case purposes.CoverResource(queue, resource, amount):
            return f"give {queue} a quota of {written_quantity(resource, amount)} {resource} in each flavor"
    assert isinstance(purpose, purposes.Resume)
    return f"resume {job}"


def _quota_in_words(change: changes.SetQuota) -> str:
    resource, amount, was = change.line.resource, change.line.amount or 0, change.was
    quota = f"the {units.label(resource)} quota of {_queue_of(change)}"
    if was is None or was == amount:
        return f"set {quota} to {written_quantity(resource, amount)}"
    return f"{'raise' if amount > was else 'lower'} {quota} {_difference(change)}"


def _queue_of(change: changes.SetQuota) -> str:
    return change.line._replace(flavor="").queue + units.aside(change.line.flavor)


def _difference(change: changes.SetQuota) -> str:
    resource, amount = change.line.resource, change.line.amount or 0
    return f"by {written_quantity(resource, abs(amount - (change.was or 0)))} to {written_quantity(resource, amount)}"
