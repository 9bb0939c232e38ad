"""Reads the flags of `ktop what-if` into changes, finding what each one names."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from ktop.cli.families import is_a_family, the_family
from ktop.cli.names import matching, the_job
from ktop.kube.admission import LIMIT_RANGES, PRIORITY_CLASSES
from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind
from ktop.kube.node import NAMESPACES, NODES
from ktop.kube.patches import takes_strategic_merge
from ktop.kube.pod import PODS
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Picture
from ktop.monitor.what_if import changes
from ktop.monitor.what_if.amounts import MOST_PODS, count_in, quantity_in
from ktop.monitor.what_if.changes import Change, JobName, Submit
from ktop.monitor.what_if.mistakes import no_such
from ktop.monitor.what_if.nodes import MOST_ADDED_NODES
from ktop.monitor.what_if.queues import queues_named, quota_change, quota_named, write_to_resume
from ktop.sources.decode import shallow

_SHORT_NAMES: Mapping[str, Kind[Any]] = {
    "no": NODES,
    "ns": NAMESPACES,
    "po": PODS,
    "pc": PRIORITY_CLASSES,
    "limits": LIMIT_RANGES,
}
_LONGEST_PATCH = 100_000


class ChangeReader:
    def __init__(self, monitor: Monitor, picture: Picture, namespace: str, submissions: Mapping[str, Submit]) -> None:
        """`namespace` is that of `-n`, and `submissions` are the files of `--submit`, already read."""
        self._monitor = monitor
        self._picture = picture
        self._namespace = namespace
        self._submissions = submissions
        self._jobs = [view.job for view in picture.jobs.values()]

    def read_all(self, flag: str, value: str) -> list[Change]:
        """To stop a family is to stop each of its jobs."""
        if flag == "--stop" and self._means_a_family(value):
            return self._stop_family(value)
        return [self.read(flag, value)]

    def _means_a_family(self, name: str) -> bool:
        is_a_job = matching(self._jobs, name, self._namespace_for(name))
        return not is_a_job and is_a_family(self._jobs, name, self._namespace)

    def _stop_family(self, name: str) -> list[Change]:
        members = the_family(self._jobs, name, self._namespace, self._picture.origin.namespace)
        unfinished = sorted((job for job in members if job.state != "finished"), key=lambda job: job.name)
        if not unfinished:
            raise KtopError(f"Every job of {name} has ended, so there is nothing to stop.")
        return [changes.Stop(changes.job_name(job, self._jobs)) for job in unfinished]

    def read(self, flag: str, value: str) -> Change:
        """The value is known to have the flag's form."""
        name, _, setting = value.partition("=")
        match flag:
            case "--stop":
                return changes.Stop(self._job(value))
            case "--submit":
                return self._submissions[value]
            case "--priority":
                return changes.SetPriority(self._job(name), setting)
            case "--move":
                return changes.Move(self._job(name), setting)
            case "--pods":
                return changes.SetPods(self._job(name), count_in(setting, flag, most=MOST_PODS))
            case "--quota":
                return self._quota(name, setting)
            case "--drain":
                return changes.Drain(_node(value))
            case "--uncordon":
                return changes.Uncordon(_node(value))
            case "--add-nodes":
                return changes.AddNodes(_node(name), count_in(setting, flag, most=MOST_ADDED_NODES))
            case "--resume":
                return self._resume(value)
        return self._patch(name, setting)

    def _job(self, name: str) -> JobName:
        return changes.job_name(the_job(self._jobs, name, self._namespace_for(name), self._picture), self._jobs)

    def _namespace_for(self, name: str) -> str:
        # A name that has its namespace means the same whatever -n says.
        is_elsewhere = "/" in name and not matching(self._jobs, name, self._namespace)
        return "" if is_elsewhere and name.partition("/")[0] in self._namespaces() else self._namespace

    def _namespaces(self) -> set[str]:
        return {job.namespace for job in self._jobs}

    def _quota(self, name: str, written: str) -> Change:
        queue, _, resource = name.rpartition(":")
        if written.startswith("+"):
            raise KtopError(f"--quota {name} takes the new amount, not how much to add. Leave out the +.")
        line = quota_named(self._monitor, queue, resource)
        return quota_change(self._monitor, line, quantity_in(written, f"--quota {name}"))

    def _resume(self, name: str) -> Change:
        queues = self._picture.queues
        stopped = [queue for queue in queues.values() if write_to_resume(self._monitor, queue)]
        named = queues_named(queues, name, self._namespace)
        found = [queue for queue in named if queue in stopped]
        if len(found) > 1:
            choices = " or ".join(f"{queue.key.kind.lower()}/{queue.key.title}" for queue in found[:3])
            raise KtopError(f"{name} names {len(found)} stopped queues. Say which: {choices}.")
        if found:
            return changes.ResumeQueue(found[0].key)
        if matching(self._jobs, name, ""):
            return changes.ResumeJob(self._job(name))
        if named and not stopped:
            return changes.ResumeQueue(named[0].key)
        what = f"stopped queue {name}" if stopped else f"queue {name}"
        raise no_such(what, name, (queue.key.title for queue in stopped or queues.values()))

    def _patch(self, target: str, text: str) -> Change:
        kind_name, _, name = target.partition("/")
        namespace, _, name = name.rpartition("/")
        kinds, store = self._kinds_called(kind_name), self._monitor.store
        namespace = namespace or self._namespace
        there = [
            (k, each.meta)
            for k in kinds
            for each in store.all(k)
            if each.meta.namespace in ("", namespace or each.meta.namespace)
        ]
        found = [(kind, meta) for kind, meta in there if meta.name == name]
        found = [(kind, meta) for kind, meta in found if meta.namespace == self._picture.origin.namespace] or found
        # As for kubectl, `job` is Kubernetes' own before it is Volcano's.
        found = [(kind, meta) for kind, meta in found if takes_strategic_merge(kind)] or found
        if not found:
            if not any(store.knows(kind, namespace or None) for kind in kinds) and not there:
                raise KtopError(
                    f"ktop cannot read {kinds[0].resource}, so it cannot patch one. `ktop doctor` says why."
                )
            raise no_such(f"{kinds[0].name} {name}", name, (meta.name for _, meta in there))
        if len(found) > 1:
            choices = " or ".join(f"{kind.resource}/{meta.namespace}/{meta.name}" for kind, meta in found[:3])
            raise KtopError(f"{target} names {len(found)} objects. Say which: {choices}.")
        kind, meta = found[0]
        return changes.patch_of(kind, meta.namespace, meta.name, _patch_in(target, text))

    def _kinds_called(self, name: str) -> Sequence[Kind[Any]]:
        kinds = [kind for kind in self._monitor.store.kinds if kind.access == "watch"]
        short_names = dict(_SHORT_NAMES)
        for system in self._monitor.systems:
            short_names |= system.editor.short_names
        lower = name.lower()
        if found := [kind for kind in kinds if lower in _names_of(kind) or short_names.get(lower) is kind]:
            return found
        raise no_such(f"kind {name} that ktop reads", lower, (kind.name.lower() for kind in kinds))


def _names_of(kind: Kind[Any]) -> set[str]:
    names = {kind.name.lower(), kind.plural, *kind.short_names}
    return names | {f"{name}.{kind.group}" for name in names}


def _node(name: str) -> str:
    kind, _, own = name.rpartition("/")
    return own if kind in ("node", "nodes", "no") else name


def _patch_in(target: str, text: str) -> Any:
    if len(text) > _LONGEST_PATCH or shallow(text.encode(errors="replace")) != text.encode(errors="replace"):
        raise KtopError(f"The patch for {target} is too large or too deeply nested. Give only the fields to change.")
    try:
        patch = msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise KtopError(f"The patch for {target} is not JSON ({error}). Put it in single quotes.") from None
    if not isinstance(patch, dict | list):
        raise KtopError(f"The patch for {target} must be a JSON object, or an array of JSON Patch operations.")
    return patch
