"""The nodes: what is requested against what is allocatable, and the largest pod that fits now."""

from collections.abc import Sequence
from functools import partial

from ktop.kube.quantity import Amounts, beyond, total
from ktop.kube.shape import Batch, requests_of
from ktop.model.queues import Meter, NodeRoom
from ktop.report import charts, units
from ktop.report.outlook import name_of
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


def nodes_page(scene: Scene) -> Sheet:
    picture = scene.picture
    if not (rooms := picture.nodes):
        return notice("nodes", "No nodes can be seen. `i` says what ktop may read.", scene.width)
    page = Page(scene.width)
    has_accelerators = any(units.accelerators(room.node.allocatable) for room in rooms)
    resources = [r for r in (units.ACCELERATOR, "cpu", "memory") if has_accelerators or r != units.ACCELERATOR][
        : max(1, scene.width // 25)
    ]
    name_width = min(
        max(10, *(len(room.node.meta.name) for room in rooms), *(len(name) + 6 for name in picture.pools)),
        scene.width // 4,
    )
    each = min(28, max(9, (scene.width - name_width - (36 if scene.width >= 100 else 22)) // len(resources) - 2))
    gauges = [Column(units.column_title(r), each) for r in resources]
    free = [Column("FREE", 4, True)] * has_accelerators

    def row(columns: Sequence[Column], name: str, members: Sequence[NodeRoom], last: Line) -> Line:
        count = (
            "?"
            if members[0].requested is None
            else units.number("", sum(units.accelerators(_free(room)) for room in members))
        )
        has_any = any(units.accelerators(room.node.allocatable) for room in members)
        spare: list[Line] = [[(count if has_any else "", "dim" if count == "0" else "good")]] * has_accelerators
        return table_row(
            columns, [[(shortened(name, name_width), "")], *spare, *_gauges(members, resources, each), last]
        )

    pools = {
        name: [r for r in rooms if labels.items() <= r.node.meta.labels.items()]
        for name, labels in sorted(picture.pools.items())
    }
    page.say(
        ""
        if rooms[0].requested is not None
        else "What is requested is unknown, because not every namespace's pods can be read.",
        "warn",
    )
    page.say(f"The largest pod that fits now: {largest_pod(rooms)}.")
    page.row([])
    columns = [Column("FLAVOR", name_width), *free, *gauges, Column("LARGEST POD", 0)]
    page.row(table_header(columns))
    for name, members in {"all": list(rooms), **pools}.items():
        if members:
            page.row(row(columns, f"{name} ({len(members)})", members, [(largest_pod(members), "")]))
    page.row([])
    columns = [Column("NODE", name_width), *free, *gauges, Column("", 0)]
    page.row(table_header(columns))
    for room in sorted(
        rooms,
        key=lambda room: (not room.node.outage, not units.accelerators(room.node.allocatable), room.node.meta.name),
    ):
        page.row(
            partial(lambda r: row(columns, r.node.meta.name, [r], _notes(r)), room), Link("node", room.node.meta.name)
        )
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
        if view.job.live and (pods := [Batch(p.shape, 1) for p in view.job.members.pods if p.node == name and p.live])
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
