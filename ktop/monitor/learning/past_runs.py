"""The latest runs and submissions, grouped by how much their jobs have in common."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterable
from typing import Generic, Literal, NamedTuple, TypeVar

from ktop.model.job import Job
from ktop.monitor.learning.records import PastRun

MAX_FAMILIES = 2000
# Jobs whose name has come up only once are kept apart, so that a stream of them pushes out no family that recurs.
MAX_ONE_OFFS = 1000
MAX_WIDER_GROUPS = 1000
_KEPT_OF_A_FAMILY = 20
KEPT_OF_A_WIDER_GROUP = 200

Level = Literal["family", "user", "size", "queue", "cluster"]
Size = tuple[tuple[str, int], ...]


class Group(NamedTuple):
    """The jobs that agree in the fields that are given."""

    level: Level
    namespace: str = ""
    queue: str = ""
    user: str = ""
    name: str = ""
    size: Size = ()


CLUSTER = Group("cluster")


class Profile(NamedTuple):
    """All that is known of a job before it runs."""

    namespace: str
    queue: str
    user: str
    name: str
    size: Size

    @property
    def family(self) -> Group:
        return Group("family", self.namespace, user=self.user, name=self.name, size=self.size)

    @property
    def whole_queue(self) -> Group:
        return Group("queue", self.namespace, self.queue)

    @property
    def groups(self) -> tuple[Group, ...]:
        """From the narrowest to the widest."""
        same_user = Group("user", self.namespace, user=self.user)
        same_size = Group("size", self.namespace, self.queue, size=self.size)
        return self.family, same_user, same_size, self.whole_queue, CLUSTER


def profile_of(job: Job) -> Profile:
    queue = job.admissions[0].queue if job.admissions else ""
    return Profile(job.namespace, queue, job.user, job.family.name, tuple(sorted(job.requests.items())))


class Run(NamedTuple):
    finished: float
    uid: str
    seconds: float
    succeeded: bool


class Submission(NamedTuple):
    time: float
    uid: str
    profile: Profile


Entry = TypeVar("Entry", Run, Submission)


class _Latest(Generic[Entry]):
    """The latest entries of the groups that were added to last, oldest first. Copies share the tuples."""

    def __init__(self) -> None:
        self.families: OrderedDict[Group, tuple[Entry, ...]] = OrderedDict()
        """Those with more than one entry."""
        self._one_offs: OrderedDict[Group, tuple[Entry, ...]] = OrderedDict()
        self._wider_groups: OrderedDict[Group, tuple[Entry, ...]] = OrderedDict()

    def copy(self) -> "_Latest[Entry]":
        copy: _Latest[Entry] = _Latest()
        copy.families, copy._wider_groups = self.families.copy(), self._wider_groups.copy()
        copy._one_offs = self._one_offs.copy()
        return copy

    def of(self, group: Group) -> tuple[Entry, ...]:
        if group.level == "family":
            return self.families.get(group) or self._one_offs.get(group, ())
        return self._wider_groups.get(group, ())

    def add(self, group: Group, entry: Entry) -> bool:
        """Returns False if it is there already."""
        entries = list(self.of(group))
        place = bisect_left(entries, entry[:2])
        if place < len(entries) and entries[place].uid == entry.uid:
            return False
        entries.insert(place, entry)
        if group.level != "family":
            table, most_groups = self._wider_groups, MAX_WIDER_GROUPS
        elif len(entries) == 1:
            table, most_groups = self._one_offs, MAX_ONE_OFFS
        else:
            self._one_offs.pop(group, None)
            table, most_groups = self.families, MAX_FAMILIES
        table[group] = tuple(entries[-_kept_of(group) :])
        table.move_to_end(group)
        if len(table) > most_groups:
            table.popitem(last=False)
        return True


def _kept_of(group: Group) -> int:
    return _KEPT_OF_A_FAMILY if group.level == "family" else KEPT_OF_A_WIDER_GROUP


class PastRuns:
    def __init__(self) -> None:
        self.runs: _Latest[Run] = _Latest()
        self.submissions: _Latest[Submission] = _Latest()
        self._running: dict[Group, dict[str, float]] = {}
        """When each job that still runs began, by its uid."""

    def copy(self) -> "PastRuns":
        copy = PastRuns()
        copy.runs, copy.submissions = self.runs.copy(), self.submissions.copy()
        copy._running = {group: dict(starts) for group, starts in self._running.items()}
        return copy

    def add_run(self, past: PastRun) -> bool:
        """Returns False if it is known already, or took no time."""
        if not 0 < past.started < past.finished:
            return False
        profile = Profile(past.namespace, past.queue, past.user, past.family, tuple(sorted(past.size.items())))
        self.add_submission(Submission(past.submitted, past.uid, profile))
        run = Run(past.finished, past.uid, past.finished - past.started, succeeded=past.outcome == "succeeded")
        is_new_to_each = [self.runs.add(group, run) for group in profile.groups]
        return all(is_new_to_each)

    def add_submission(self, submission: Submission) -> None:
        self.submissions.add(submission.profile.family, submission)
        self.submissions.add(submission.profile.whole_queue, submission)

    def add_running(self, profile: Profile, uid: str, started: float) -> None:
        for group in profile.groups:
            self._running.setdefault(group, {})[uid] = started

    def remove_running(self, profile: Profile, uid: str) -> None:
        for group in profile.groups:
            starts = self._running.get(group, {})
            starts.pop(uid, None)
            if not starts:
                self._running.pop(group, None)

    def starts_of_running(self, group: Group) -> Iterable[float]:
        """Those that began before the kept runs ended are left out, as the shorter runs of their time have been."""
        runs = self.runs.of(group)
        since = runs[0].finished if len(runs) == _kept_of(group) else 0
        return [started for started in self._running.get(group, {}).values() if started >= since]
