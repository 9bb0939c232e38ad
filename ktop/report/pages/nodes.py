"""The nodes: what is requested against what is allocatable, and the largest pod that fits now."""

from collections.abc import Sequence
from functools import partial

from ktop.kube.quantity import Amounts, beyond, total
from ktop.model.queues import Meter, NodeRoom
from ktop.monitor.picture import Picture
from ktop.report import charts, units
from ktop.report.names import name_of
from ktop.report.sheet import Link, Page, Scene, Sheet, notice
from ktop.report.text import Column, Line, cell, joined, shortened, styled, table_header, table_row

_FIGURES_WIDTH = 12
_NARROWEST_BAR = 3


def nodes_page(scene: Scene) -> Sheet:
    picture = scene.picture
    if not picture.nodes:
        return notice("nodes", "No nodes can be seen. `i` says what ktop may read.", scene.width)
    page = Page(scene.width)
    if not _is_use_known(picture.nodes):
        page.say("What is requested is unknown, because not every namespace's pods can be read.", "warn")
    page.say(_largest_pod_sentence(picture.nodes))
    table = _Table(picture, scene.width)
    _add_pools(page, table, picture)
    _add_nodes(page, table, picture)
    return page.sheet("nodes")


def node_page(scene: Scene, name: str) -> Sheet:
    room = next((room for room in scene.picture.nodes if room.node.meta.name == name), None)
    if not room:
        return notice(name, "This node cannot be seen.", scene.width)
    page = Page(scene.width)
    page.paragraph([(f"Node {name}  ", "strong"), *_notes(room)])
    page.say(_largest_pod_sentence([room]))
    meters = sorted(_meters([room]), key=lambda meter: units.prominence(meter.resource))
    bar_width = min(30, scene.width // 3)
    rows = [
        [cell(units.label(meter.resource)), charts.bar(meter, bar_width), charts.figures(meter)] for meter in meters
    ]
    page.table(["", "", ""], rows)
    _add_jobs_on(page, scene.picture, name)
    page.heading("Labels")
    page.say(", ".join(f"{key}={value}" for key, value in sorted(room.node.meta.labels.items())), "dim")
    return page.sheet(name)


class _Table:
    """One layout for the flavors and the nodes, so that their bars line up."""

    def __init__(self, picture: Picture, width: int) -> None:
        self._has_accelerators = _has_accelerators(picture.nodes)
        resources = units.MAIN_COLUMNS if self._has_accelerators else ("cpu", "memory")
        self._resources = resources[: max(1, width // 25)]
        name_widths = [len(room.node.meta.name) for room in picture.nodes]
        name_widths += [len(f"{pool} (999)") for pool in picture.pools]
        self._name_width = min(max(10, *name_widths), width // 4)
        for_other_columns = 36 if width >= 100 else 22
        for_each_gauge = (width - self._name_width - for_other_columns) // len(self._resources) - 2
        self._gauge_width = min(28, max(9, for_each_gauge))

    def _columns(self, first: str = "", last: str = "") -> list[Column]:
        columns = [Column(first, self._name_width)]
        if self._has_accelerators:
            columns.append(Column("FREE", 4, right=True))
        columns += [Column(units.column_title(resource), self._gauge_width) for resource in self._resources]
        return [*columns, Column(last, 0)]

    def header(self, first: str, last: str = "") -> Line:
        return table_header(self._columns(first, last))

    def row(self, name: str, rooms: Sequence[NodeRoom], last: Line) -> Line:
        cells = [cell(shortened(name, self._name_width))]
        if self._has_accelerators:
            cells.append(_free_accelerators(rooms))
        meters = _meters(rooms)
        cells += [self._gauge(meters, resource) for resource in self._resources]
        return table_row(self._columns(), [*cells, last])

    def node_row(self, room: NodeRoom) -> Line:
        return self.row(room.node.meta.name, [room], _notes(room))

    def _gauge(self, meters: Sequence[Meter], resource: str) -> Line:
        tightest = charts.tightest(meter for meter in meters if units.column_of(meter.resource) == resource)
        if not tightest:
            return []
        bar_width = self._gauge_width - _FIGURES_WIDTH
        if bar_width < _NARROWEST_BAR:
            return charts.figures(tightest)
        return [*charts.bar(tightest, bar_width), (" ", ""), *charts.figures(tightest)]


def _add_pools(page: Page, table: _Table, picture: Picture) -> None:
    def add_row(name: str, rooms: Sequence[NodeRoom]) -> None:
        page.row(table.row(f"{name} ({len(rooms)})", rooms, cell(_largest_pod(rooms))))

    page.row([])
    page.row(table.header("FLAVOR", "LARGEST POD"))
    add_row("all", picture.nodes)
    for pool in sorted(picture.pools):
        if rooms := picture.nodes_of(pool):
            add_row(pool, rooms)


def _add_nodes(page: Page, table: _Table, picture: Picture) -> None:
    """Nodes that are out of service come first, and then those with accelerators."""

    def order(room: NodeRoom) -> tuple[bool, bool, str]:
        return not room.node.outage, not _has_accelerators([room]), room.node.meta.name

    page.row([])
    page.row(table.header("NODE"))
    for room in sorted(picture.nodes, key=order):
        page.row(partial(table.node_row, room), Link("node", room.node.meta.name))


def _add_jobs_on(page: Page, picture: Picture, node: str) -> None:
    held: dict[str, Amounts] = {}
    for uid, view in picture.jobs.items():
        pods = [pod for pod in view.job.members.pods if pod.node == node and pod.live]
        if pods and view.job.live:
            held[uid] = total((pod.shape.requests, 1) for pod in pods)
    if not held:
        return
    uids = sorted(held, key=lambda uid: (-units.accelerators(held[uid]), name_of(picture, uid)))
    rows = [
        [cell(name_of(picture, uid)), cell(picture.jobs[uid].job.user), cell(units.amounts(held[uid]))] for uid in uids
    ]
    page.heading("Jobs here")
    page.table(["JOB", "USER", "HOLDS"], rows, [Link("job", uid) for uid in uids])


def _is_use_known(rooms: Sequence[NodeRoom]) -> bool:
    """What is requested is known either for every node or for none."""
    return rooms[0].requested is not None


def _has_accelerators(rooms: Sequence[NodeRoom]) -> bool:
    return any(units.accelerators(room.node.allocatable) for room in rooms)


def _free(room: NodeRoom) -> Amounts:
    if room.requested is None or room.node.outage:
        return {}
    return beyond(room.node.allocatable, room.requested)


def _meters(rooms: Sequence[NodeRoom]) -> list[Meter]:
    allocatable = total((room.node.allocatable, 1) for room in rooms)
    requested = total((room.requested or {}, 1) for room in rooms)
    is_known = _is_use_known(rooms)
    return [
        Meter(resource, flavor=None, used=requested.get(resource, 0) if is_known else None, quota=amount)
        for resource, amount in allocatable.items()
        if amount
    ]


def _takes_another_pod(room: NodeRoom) -> bool:
    return "pods" in _free(room) or "pods" not in room.node.allocatable


def _largest_pod(rooms: Sequence[NodeRoom]) -> str:
    if not _is_use_known(rooms):
        return "unknown"
    candidates = [_free(room) for room in rooms if _takes_another_pod(room)]
    best = max(candidates, key=lambda free: (units.accelerators(free), free.get("cpu", 0)), default={})
    main = {resource: amount for resource, amount in best.items() if units.column_of(resource) in units.MAIN_COLUMNS}
    return units.amounts(main) or "none"


def _largest_pod_sentence(rooms: Sequence[NodeRoom]) -> str:
    return f"The largest pod that fits now: {_largest_pod(rooms)}."


def _free_accelerators(rooms: Sequence[NodeRoom]) -> Line:
    if not _has_accelerators(rooms):
        return []
    if not _is_use_known(rooms):
        return cell("?", "dim")
    free = sum(units.accelerators(_free(room)) for room in rooms)
    return cell(units.number(units.ACCELERATOR, free), "good" if free else "dim")


def _notes(room: NodeRoom) -> Line:
    notes = styled(map(str, room.node.taints), "dim")
    if room.node.outage:
        notes.insert(0, (room.node.outage, "bad"))
    return joined(notes)
