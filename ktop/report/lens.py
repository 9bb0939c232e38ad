"""Which jobs and queues are shown, and in what order. It never changes what is computed."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ktop.kube.meta import Labels
from ktop.kube.selectors import Requirement, matches_all
from ktop.model.job import Family, Job
from ktop.model.queues import Queue, QueueKey
from ktop.monitor.picture import JobView, Origin, Picture
from ktop.report.ordering import SORTS, by_outlook, by_position, is_in_trouble
from ktop.report.queue_tree import QueueRow, QueueTree
from ktop.report.search import Found, search_fields
from ktop.report.units import MAIN_COLUMNS

FOLD_FROM = 5
"""A family with this many jobs is shown as one row."""


@dataclass(frozen=True)
class Lens:
    namespace: str = ""
    selector: tuple[Requirement, ...] = ()
    me: tuple[str, ...] = ()
    login: str = ""
    """Taken for the user's name, along with the cluster's name for them, unless `me` says otherwise."""
    mine: bool = False
    attention: bool = False
    """Only jobs that need a person are shown."""
    text: str = ""
    queue_text: str = ""
    sort: str = "position"
    reverse: bool = False
    resources: tuple[str, ...] = MAIN_COLUMNS
    toggled: frozenset[Hashable] = frozenset()
    """The families that are unfolded, and the queues and topology domains that are not as they start."""
    followed: frozenset[Hashable] = frozenset()
    featured: tuple[str, str] | None = None
    """A job's namespace and name. While it waits it is listed first, and the cursor starts on it."""


class Fold(NamedTuple):
    """A family that is shown as one row."""

    family: Family
    views: list[JobView]

    @property
    def lead(self) -> JobView:
        """The member that is first in line."""
        return min(self.views, key=by_position)

    @property
    def worst(self) -> JobView:
        return min(self.views, key=by_outlook)

    @property
    def most_telling(self) -> JobView:
        worst = self.worst
        return worst if worst.needs_a_person else self.lead

    @property
    def counts(self) -> Counter[str]:
        return Counter(_counted_as(view.job) for view in self.views)


def _counted_as(job: Job) -> str:
    if job.outcome:
        return job.outcome
    if job.trouble:
        return "trouble"
    return "waiting" if job.state == "waiting" else "running"


def jobs_in(picture: Picture, queue: Queue) -> list[JobView]:
    """All of them, whatever the filters."""
    return [picture.jobs[uid] for uid in queue.jobs.uids if uid in picture.jobs]


def names_of_the_user(lens: Lens, origin: Origin) -> list[str]:
    names = lens.me or (lens.login, *origin.me)
    return sorted({name for name in names if name})


class Selection:
    """A picture through a lens. It stays valid until the picture's revision changes."""

    def __init__(self, picture: Picture, lens: Lens, changed: Container[str] = ()) -> None:
        """`changed` has the uids of the jobs that a what-if affects."""
        self.picture = picture
        self._changed = changed
        self.lens = lens
        self.me = names_of_the_user(lens, picture.origin)

    @cached_property
    def has_users(self) -> bool:
        return any(view.job.user for view in self.picture.jobs.values())

    def is_mine(self, view: JobView) -> bool:
        if self.has_users:
            return view.job.user in self.me
        return view.job.namespace == self.picture.origin.namespace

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
        if not self.lens.mine:
            return self.labelled
        return [view for view in self.labelled if self.is_mine(view)]

    @cached_property
    def _of_interest(self) -> list[JobView]:
        """Narrowed by all but the search."""
        if not self.lens.attention:
            return self.in_scope
        return [view for view in self.in_scope if view.needs_a_person]

    @cached_property
    def found_jobs(self) -> Found:
        views = self._of_interest
        return search_fields(self.lens.text, list(map(_fields_of, views)), lambda row: (views[row].job.labels,))

    @cached_property
    def found_queues(self) -> Found:
        queues = list(self.picture.queues.values())

        def labels_of(row: int) -> list[Labels]:
            return [view.job.labels for view in jobs_in(self.picture, queues[row])]

        names = [f"{queue.key.title}\n{queue.key.name}".lower() for queue in queues]
        return search_fields(self.lens.queue_text, names, labels_of)

    @cached_property
    def shown(self) -> dict[str, JobView]:
        """Narrowed by every filter, and keyed by uid."""
        views = self._of_interest
        if self.lens.text:
            views = [views[row] for row in self.found_jobs.rows]
        return {view.job.ref.uid: view for view in views}

    @cached_property
    def _shown_by_family(self) -> dict[Family, list[JobView]]:
        families: dict[Family, list[JobView]] = defaultdict(list)
        for view in self.shown.values():
            families[view.job.family].append(view)
        return families

    def members_of(self, family: Family) -> list[JobView]:
        """Those that are shown."""
        return list(self._shown_by_family.get(family, ()))

    @cached_property
    def totals(self) -> Counter[str]:
        """How many jobs in scope are running, waiting and in trouble, and how many have each verdict."""
        states = Counter(view.job.state for view in self.in_scope)
        totals = Counter[str](view.finding.verdict for view in self.in_scope if view.finding)
        totals["running"] = states["running"] + states["partial"]
        totals["waiting"] = states["waiting"]
        totals["trouble"] = sum(1 for view in self.in_scope if is_in_trouble(view.job))
        totals["needs a person"] = sum(1 for view in self.in_scope if view.needs_a_person)
        return totals

    def views_in(self, key: QueueKey | None) -> list[JobView]:
        shown = self.shown
        if key is None:
            return list(shown.values())
        queue = self.picture.queues.get(key)
        if not queue:
            return []
        return [shown[uid] for uid in queue.jobs.uids if uid in shown]

    def _is_mine_and_waits(self, view: JobView) -> bool:
        return view.finding is not None and self.is_mine(view)

    def _is_featured(self, view: JobView) -> bool:
        return view.finding is not None and (view.job.namespace, view.job.name) == self.lens.featured

    def ordered(self, views: Iterable[JobView]) -> list[JobView]:
        """In the default order, the user's own waiting jobs are lifted to the top. A what-if's come before all."""
        ordered = sorted(views, key=SORTS[self.lens.sort], reverse=self.lens.reverse)
        if self.lens.sort == "position":
            if self.lens.featured:
                ordered.sort(key=self._is_featured, reverse=True)
            ordered.sort(key=self._is_mine_and_waits, reverse=True)
        if self._changed:
            ordered.sort(key=lambda view: view.job.uid not in self._changed)
        return ordered

    def job_rows(self, key: QueueKey | None) -> list[JobView | Fold]:
        """A fold stands where its first member would, with the members after it if it is unfolded."""
        views = self.ordered(self.views_in(key))
        families: dict[Family, list[JobView]] = defaultdict(list)
        for view in views:
            families[view.job.family].append(view)
        rows: list[JobView | Fold] = []
        for view in views:
            family = view.job.family
            members = families[family]
            if len(members) < FOLD_FROM:
                rows.append(view)
            elif view is members[0]:
                rows.append(Fold(family, members))
                if family in self.lens.toggled:
                    rows += members
        return rows

    @cached_property
    def queues(self) -> dict[QueueKey, Queue]:
        """Those that concern what is shown, with all above them."""
        lens, everything = self.lens, self.picture.queues
        if not (lens.namespace or lens.selector or lens.mine or lens.attention or lens.queue_text):
            return dict(everything)
        found: dict[QueueKey, Queue] = {}
        for match in self._matching_queues():
            queue: Queue | None = match
            while queue and queue.key not in found:
                found[queue.key] = queue
                queue = everything.get(queue.parent) if queue.parent else None
        return found

    def _matching_queues(self) -> Iterator[Queue]:
        lens = self.lens
        uids = {view.job.uid for view in self._of_interest}
        filters_by_job = lens.selector or lens.mine or lens.attention
        queues = list(self.picture.queues.values())
        for row in self.found_queues.rows:
            queue = queues[row]
            is_in_namespace = lens.namespace in ("", queue.key.namespace)
            if not uids.isdisjoint(queue.jobs.uids) or (is_in_namespace and not filters_by_job):
                yield queue

    @cached_property
    def queue_rows(self) -> list[QueueRow]:
        systems = list(self.picture.wording)
        return QueueTree(self.queues, systems, self.lens.toggled, open_all=bool(self.lens.queue_text)).rows()

    def opening(self) -> tuple[QueueKey | None, JobView | None]:
        """The cursor starts on the user's first waiting job, and on its queue if all such jobs are in that one."""
        if self.lens.featured and (featured := next(filter(self._is_featured, self.shown.values()), None)):
            return None, featured
        mine = [view for view in self.shown.values() if self._is_mine_and_waits(view)]
        if not mine:
            return None, None
        first = min(mine, key=by_position)
        is_the_only_queue = all(view.queue == first.queue for view in mine)
        if is_the_only_queue and any(row.key == first.queue for row in self.queue_rows):
            return first.queue, first
        return None, first


def _fields_of(view: JobView) -> str:
    """What a search looks through. Each field has a line, so that `^` and `$` hold on to it."""
    job = view.job
    fields = [job.name, f"{job.namespace}/{job.name}", job.namespace, job.family.name, job.ref.kind, job.user]
    fields += [job.state, job.outcome or "", job.trouble]
    if view.queue:
        fields += [view.queue.title, view.queue.name]
    if view.finding:
        fields += [view.finding.verdict, view.finding.cause]
    return "\n".join(filter(None, fields)).lower()
