"""The nodes: what is requested against what is allocatable, and the largest pod that fits now."""

from collections.abc import Sequence
from functools import partial

from ktop.kube.quantity import Amounts, beyond, total
from ktop.kube.shape import PodBatch, requests_of
from ktop.model.queues import Meter, NodeRoom
from ktop.monitor.picture import Picture
from ktop.report import charts, units
from ktop.report.names import name_of
from ktop.report.sheet import Link, Page, Scene, Sheet, notice
from ktop.report.text import Column, Line, joined, shortened, styled, table_header, table_row


def _free(room: NodeRoom) -> Amounts:
    return {} if room.requested is None or room.node.outage else beyond(room.node.allocatable, room.requested)


def _meters(rooms: Sequence[NodeRoom]) -> list[Meter]:
    have = total((room.node.allocatable, 1) for room in rooms)
    used = total((room.requested or {}, 1) for room in rooms)
    return [
        Meter(r, None, None if rooms[0].requested is None else used.get(r, 0), amount)
        for r, amount in have.items()
        if amount
    ]


def _gauges(rooms: Sequence[NodeRoom], resources: Sequence[str], width: int) -> list[Line]:
    meters = _meters(rooms)
    tightest = (charts.tightest(m for m in meters if units.column_of(m.resource) == resource) for resource in resources)
    return [
        ([*charts.bar(m, width - 12), (" ", "")] if width >= 15 else []) + charts.figures(m) if m else []
        for m in tightest
    ]


def largest_pod(rooms: Sequence[NodeRoom]) -> str:
    if rooms[0].requested is None:
        return "unknown"
    open_rooms = [room for room in rooms if "pods" in _free(room) or "pods" not in room.node.allocatable]
    best = max(map(_free, open_rooms), key=lambda free: (units.accelerators(free), free.get("cpu", 0)), default={})
    return units.amounts({r: a for r, a in best.items() if units.prominence(r)[0] < 3}) or "none"


def _notes(room: NodeRoom) -> Line:
    outage: Line = [(room.node.outage, "bad")] if room.node.outage else []
    return joined([*outage, *styled(map(str, room.node.taints), "dim")])


def _has_accelerators(rooms: Sequence[NodeRoom]) -> bool:
    return any(units.accelerators(room.node.allocatable) for room in rooms)


def _free_accelerators(rooms: Sequence[NodeRoom]) -> Line:
    if not _has_accelerators(rooms):
        return []
    if rooms[0].requested is None:
        return [("?", "dim")]
    free = sum(units.accelerators(_free(room)) for room in rooms)
    return [(units.number("", free), "good" if free else "dim")]


class _Table:
    """One layout for the flavors and the nodes, so that their bars line up."""

    def __init__(self, picture: Picture, width: int) -> None:
        self._counts_free = _has_accelerators(picture.nodes)
        self._resources = ([units.ACCELERATOR] * self._counts_free + ["cpu", "memory"])[: max(1, width // 25)]
        names = [len(room.node.meta.name) for room in picture.nodes] + [len(name) + 6 for name in picture.pools]
        self._name_width = min(max(10, *names), width // 4)
        for_gauges = width - self._name_width - (36 if width >= 100 else 22)
        self._gauge_width = min(28, max(9, for_gauges // len(self._resources) - 2))

    def _columns(self, first: str = "", last: str = "") -> list[Column]:
        free = [Column("FREE", 4, True)] * self._counts_free
        gauges = (Column(units.column_title(resource), self._gauge_width) for resource in self._resources)
        return [Column(first, self._name_width), *free, *gauges, Column(last, 0)]

    def header(self, first: str, last: str = "") -> Line:
        return table_header(self._columns(first, last))

    def row(self, name: str, rooms: Sequence[NodeRoom], last: Line) -> Line:
        free = [_free_accelerators(rooms)] * self._counts_free
        gauges = _gauges(rooms, self._resources, self._gauge_width)
        return table_row(self._columns(), [[(shortened(name, self._name_width), "")], *free, *gauges, last])

    def node_row(self, room: NodeRoom) -> Line:
        return self.row(room.node.meta.name, [room], _notes(room))


def nodes_page(scene: Scene) -> Sheet:
    picture = scene.picture
    if not (rooms := picture.nodes):
        return notice("nodes", "No nodes can be seen. `i` says what ktop may read.", scene.width)
    page, table = Page(scene.width), _Table(picture, scene.width)
    if rooms[0].requested is None:
        page.say("What is requested is unknown, because not every namespace's pods can be read.", "warn")
    page.say(f"The largest pod that fits now: {largest_pod(rooms)}.")
    page.row([])
    page.row(table.header("FLAVOR", "LARGEST POD"))
    for name, members in [("all", rooms), *((pool, picture.nodes_of(pool)) for pool in sorted(picture.pools))]:
        if members:
            page.row(table.row(f"{name} ({len(members)})", members, [(largest_pod(members), "")]))
    page.row([])
    page.row(table.header("NODE"))
    for room in sorted(rooms, key=lambda r: (not r.node.outage, not _has_accelerators([r]), r.node.meta.name)):
        page.row(partial(table.node_row, room), Link("node", room.node.meta.name))
    return page.sheet("nodes")


def node_page(scene: Scene, name: str) -> Sheet | None:
    picture = scene.picture
    if not (room := next((room for room in picture.nodes if room.node.meta.name == name), None)):
        return notice(name, "This node cannot be seen.", scene.width)
    page = Page(scene.width)
    page.paragraph([(f"Node {name}  ", "strong"), *_notes(room)])
    page.say(f"The largest pod that fits now: {largest_pod([room])}.")
    meters = sorted(_meters([room]), key=lambda meter: units.prominence(meter.resource))
    page.table(
        ["", "", ""],
        [
            [[(units.label(m.resource), "")], charts.bar(m, min(30, scene.width // 3)), charts.figures(m)]
            for m in meters
        ],
    )
    here = {
        uid: pods
        for uid, view in picture.jobs.items()
        if view.job.live
        and (pods := [PodBatch(p.shape, 1) for p in view.job.members.pods if p.node == name and p.live])
    }
    if here:
        page.heading("Jobs here")
        uids = sorted(here, key=lambda uid: (-units.accelerators(requests_of(here[uid])), name_of(picture, uid)))
        rows: list[list[Line]] = [
            [
                [(name_of(picture, uid), "")],
                [(picture.jobs[uid].job.user, "")],
                [(units.amounts(requests_of(here[uid])), "")],
            ]
            for uid in uids
        ]
        page.table(["JOB", "USER", "HOLDS"], rows, (Link("job", uid) for uid in uids))
    page.heading("Labels")
    page.say(", ".join(f"{key}={value}" for key, value in sorted(room.node.meta.labels.items())), "dim")
    return page.sheet(name)
