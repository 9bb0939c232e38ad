"""Which jobs and queues are shown, and in what order. It never changes what is computed."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ktop.kube.selectors import Requirement, matches_all
from ktop.model.findings import SEVERITY
from ktop.model.job import Family
from ktop.model.queues import Queue, QueueKey
from ktop.monitor.picture import JobView, Picture
from ktop.report.outlook import size_rank
from ktop.report.units import ACCELERATOR

FOLD_FROM = 5
DEFAULT_RESOURCES = (ACCELERATOR, "cpu", "memory")
_STATES = {"waiting": 0, "partial": 1, "running": 3, "finished": 4}


def _in_line(view: JobView) -> tuple[Any, ...]:
    job = view.job
    stage = 2 if job.trouble and job.state == "running" else _STATES[job.state]
    if stage == 4:
        return stage, -job.since, job.name
    return stage, (view.queue.title if view.queue else "") if job.waits else "", view.position or 0, job.since, job.name


def urgency(view: JobView) -> int:
    if view.job.trouble and view.job.state != "finished":
        return len(SEVERITY)
    return SEVERITY[view.finding.verdict] if view.finding else -1


SORTS: dict[str, Callable[[JobView], tuple[Any, ...]]] = {
    "position": _in_line,
    "name": lambda view: (view.job.name, view.job.namespace),
    "age": lambda view: (view.job.since, view.job.name),
    "outlook": lambda view: (-urgency(view), _in_line(view)),
    "user": lambda view: (not view.job.user, view.job.user, _in_line(view)),
    "size": lambda view: (*(-amount for amount in size_rank(view.job)), view.job.name),
}


@dataclass(frozen=True)
class Lens:
    namespace: str = ""
    selector: tuple[Requirement, ...] = ()
    me: tuple[str, ...] = ()
    login: str = ""
    """Taken for the user's name, along with the cluster's name for them, unless `me` says otherwise."""
    mine: bool = False
    attention: bool = False
    text: str = ""
    queue_text: str = ""
    sort: str = "position"
    reverse: bool = False
    resources: tuple[str, ...] = DEFAULT_RESOURCES
    toggled: frozenset[Hashable] = frozenset()
    """The families that are unfolded, and the queues that are not as they start."""
    followed: frozenset[Hashable] = frozenset()


class Fold(NamedTuple):
    family: Family
    views: list[JobView]

    @property
    def lead(self) -> JobView:
        """Its first waiter."""
        return min(self.views, key=_in_line)

    @property
    def worst(self) -> JobView:
        return min(self.views, key=SORTS["outlook"])

    @property
    def counts(self) -> Counter[str]:
        jobs = (view.job for view in self.views)
        return Counter(
            job.outcome or ("trouble" if job.trouble else "waiting" if job.state == "waiting" else "running")
            for job in jobs
        )


class QueueRow(NamedTuple):
    key: QueueKey
    stem: str
    """The lines of the tree to its left."""
    is_open: bool | None
    """None when it has nothing beneath it."""


class Selection:
    """A picture through a lens. It stays valid until the picture's revision changes."""

    def __init__(self, picture: Picture, lens: Lens) -> None:
        self.picture = picture
        self.lens = lens
        self.me = sorted(set(lens.me or (lens.login, *picture.origin.me)) - {""})

    @cached_property
    def has_users(self) -> bool:
        return any(view.job.user for view in self.picture.jobs.values())

    def is_mine(self, view: JobView) -> bool:
        return view.job.user in self.me if self.has_users else view.job.namespace == self.picture.origin.namespace

    @cached_property
    def in_namespace(self) -> list[JobView]:
        namespace = self.lens.namespace
        return [view for view in self.picture.jobs.values() if not namespace or view.job.namespace == namespace]

    @cached_property
    def labelled(self) -> list[JobView]:
        """Narrowed by namespace and selector."""
        if not self.lens.selector:
            return self.in_namespace
        return [view for view in self.in_namespace if matches_all(self.lens.selector, view.job.labels)]

    @cached_property
    def in_scope(self) -> list[JobView]:
        """Narrowed by namespace, selector and owner."""
        return list(filter(self.is_mine, self.labelled)) if self.lens.mine else self.labelled

    @cached_property
    def shown(self) -> dict[str, JobView]:
        words, attention = self.lens.text.lower().split(), self.lens.attention
        views = (view for view in self.in_scope if not attention or view.needs_a_person)
        return {view.job.ref.uid: view for view in views if not words or all(word in _haystack(view) for word in words)}

    @cached_property
    def totals(self) -> Counter[str]:
        totals = Counter(view.job.state for view in self.in_scope)
        found = Counter(view.finding.verdict for view in self.in_scope if view.finding)
        troubled = sum(1 for view in self.in_scope if view.job.trouble and view.job.state != "finished")
        return Counter(
            {
                "running": totals["running"] + totals["partial"],
                "waiting": totals["waiting"],
                "trouble": troubled,
                **{str(k): n for k, n in found.items()},
            }
        )

    def views_in(self, key: QueueKey | None) -> list[JobView]:
        if key is None:
            return list(self.shown.values())
        queue, shown = self.picture.queues.get(key), self.shown
        return [shown[uid] for uid in queue.jobs.uids if uid in shown] if queue else []

    def ordered(self, views: Iterable[JobView]) -> list[JobView]:
        ordered = sorted(views, key=SORTS[self.lens.sort], reverse=self.lens.reverse)
        if self.lens.sort == "position":
            ordered.sort(key=lambda view: not (view.finding and self.is_mine(view)))
        return ordered

    def job_rows(self, key: QueueKey | None) -> list[JobView | Fold]:
        """A fold stands where its first member would, with the members after it if it is unfolded."""
        views = self.ordered(self.views_in(key))
        families: dict[Family, list[JobView]] = {}
        for view in views:
            families.setdefault(view.job.family, []).append(view)
        rows: list[JobView | Fold] = []
        for view in views:
            members = families[view.job.family]
            if len(members) < FOLD_FROM:
                rows.append(view)
            elif view is members[0]:
                rows += [Fold(view.job.family, members), *(members if view.job.family in self.lens.toggled else ())]
        return rows

    @cached_property
    def queues(self) -> dict[QueueKey, Queue]:
        """Those that concern what is shown, with all above them."""
        lens, everything = self.lens, self.picture.queues
        if not (lens.namespace or lens.selector or lens.mine or lens.attention or lens.queue_text):
            return dict(everything)
        by_jobs = bool(lens.selector or lens.mine or lens.attention)
        wanted = {view.job.uid for view in self.in_scope if not lens.attention or view.needs_a_person}
        found: dict[QueueKey, Queue] = {}
        for key, queue in everything.items():
            concerns = not wanted.isdisjoint(queue.jobs.uids) or (not by_jobs and lens.namespace in ("", key.namespace))
            above = queue if concerns and lens.queue_text.lower() in key.title.lower() else None
            while above and above.key not in found:
                found[above.key] = above
                above = everything.get(above.parent) if above.parent else None
        return found

    @cached_property
    def queue_rows(self) -> list[QueueRow]:
        queues, order = self.queues, list(self.picture.wording)
        children: dict[QueueKey | None, list[Queue]] = {}
        for queue in sorted(
            queues.values(), key=lambda queue: (order.index(queue.key.system), queue.key.title, queue.key.kind)
        ):
            parent = queues.get(queue.parent) if queue.parent else None
            if not queue.is_whole_cluster or queue.state:
                children.setdefault(parent.key if parent and not parent.is_whole_cluster else None, []).append(queue)
        return [row for top in children.get(None, []) for row in self._rows_from(top, children, "", "  ")]

    def _rows_from(
        self, queue: Queue, children: dict[QueueKey | None, list[Queue]], stem: str, beneath: str
    ) -> Iterator[QueueRow]:
        below = children.get(queue.key, [])
        starts_open = bool(self.lens.queue_text) or not all(child.is_local and not child.state for child in below)
        is_open = starts_open != (queue.key in self.lens.toggled)
        yield QueueRow(queue.key, stem, is_open if below and (is_open or starts_open) else None)
        for child in below if is_open else ():
            fork, trunk = ("└ ", "  ") if child is below[-1] else ("├ ", "│ ")
            yield from self._rows_from(child, children, beneath + fork, beneath + trunk)

    def opening(self) -> tuple[QueueKey | None, JobView | None]:
        """Where the cursor starts: on waiting work that is mine."""
        mine = sorted((view for view in self.shown.values() if view.finding and self.is_mine(view)), key=_in_line)
        keys = {view.queue for view in mine}
        is_listed = len(keys) == 1 and any(row.key in keys for row in self.queue_rows)
        return keys.pop() if is_listed else None, mine[0] if mine else None


def _haystack(view: JobView) -> str:
    job, finding = view.job, view.finding
    words = job.namespace + "/" + job.name, job.ref.kind, job.user, job.state, job.outcome or "", job.trouble
    return " ".join(
        (*words, view.queue.title if view.queue else "", *((finding.verdict, finding.cause) if finding else ()))
    ).lower()
