"""The nodes by flavor and by topology: what is free, and the largest job that fits now."""

from collections.abc import Hashable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ktop.kube.topology import level_noun
from ktop.model.queues import NodeRoom
from ktop.report import node_room
from ktop.report.domains import Domain, whole_cluster
from ktop.report.node_table import NodeTable, node_count
from ktop.report.pages.node import outage_and_taints
from ktop.report.sheet import Link, Page, Scene, Sheet, notice
from ktop.report.text import as_text

_MOST_ROWS_AT_FIRST = 30
_INDENT = "  "


class _Row(NamedTuple):
    marker: str
    subject: Domain | NodeRoom


def nodes_page(scene: Scene) -> Sheet:
    picture = scene.picture
    if not picture.nodes:
        return notice("nodes", "No nodes can be seen. `i` says what ktop may read.", scene.width)
    cluster = whole_cluster(picture)

    def sheet_with(open_paths: AbstractSet[Hashable]) -> Sheet:
        return _sheet(scene, cluster, list(_rows_beneath(cluster, open_paths)))

    def unfolded() -> Sheet:
        return sheet_with({domain.path for domain in cluster.descendants()})

    folded = replace(sheet_with(_open_at_first(cluster) ^ scene.lens.toggled), unfolded=unfolded)
    return replace(folded, fitted=partial(_with_a_node_in_sight, folded))


def _with_a_node_in_sight(sheet: Sheet, height: int) -> Sheet:
    """Where the summary would fill the screen, it goes beneath the nodes."""
    first_link = next(index for index, link in enumerate(sheet.links) if link)
    if first_link < height:
        return sheet
    header = first_link - 1
    gap = header - 1
    order = [*range(header, len(sheet.links)), gap, *range(gap)]
    return replace(sheet, links=[sheet.links[index] for index in order], draw=lambda row: sheet.draw(order[row]))


def _open_at_first(cluster: Domain) -> set[Hashable]:
    """Level by level, for as long as the list stays short."""
    opened: set[Hashable] = set()
    rows = len(cluster.children) + len(cluster.own_rooms)
    level = cluster.children
    while level:
        rows += sum(len(domain.children) + len(domain.own_rooms) for domain in level)
        if rows > _MOST_ROWS_AT_FIRST:
            break
        opened.update(domain.path for domain in level)
        level = [child for domain in level for child in domain.children]
    return opened


def _rows_beneath(parent: Domain, open_paths: AbstractSet[Hashable]) -> Iterator[_Row]:
    indent = _INDENT * len(parent.path)
    for domain in parent.children:
        is_open = domain.path in open_paths
        yield _Row(indent + ("▾ " if is_open else "▸ "), domain)
        if is_open:
            yield from _rows_beneath(domain, open_paths)
    for room in sorted(parent.own_rooms, key=_node_order):
        yield _Row(indent + _INDENT if parent.path else "", room)


def _node_order(room: NodeRoom) -> tuple[bool, bool, str]:
    """Nodes that are out of service come first, and then those with accelerators."""
    return not room.node.outage, not node_room.has_accelerators([room]), room.node.meta.name


def _sheet(scene: Scene, cluster: Domain, rows: Sequence[_Row]) -> Sheet:
    picture = scene.picture
    pools = [("all", picture.nodes), *((pool, picture.nodes_of(pool)) for pool in sorted(picture.pools))]
    title = _levels_title(cluster)
    names = [title, *(name + as_text(node_count(rooms)) for name, rooms in pools), *map(_name_in_full, rows)]
    table = NodeTable(picture.nodes, max(map(len, names)), scene.width)
    page = Page(scene.width)
    if not node_room.is_use_known(picture.nodes):
        page.say("What is requested is unknown, because not every namespace's pods can be read.", "warn")
    page.say(node_room.largest_pod_sentence(picture.nodes))
    page.say(_largest_job_at_each_level(cluster))

    page.row([])
    page.row(table.header("FLAVOR", has_groups=True))
    for name, rooms in pools:
        if rooms:
            page.row(partial(table.group_row, "", name, rooms))

    page.row([])
    page.row(table.header(title, has_groups=bool(cluster.children)))
    for marker, subject in rows:
        if isinstance(subject, Domain):
            page.row(partial(table.group_row, marker, subject.name, subject.rooms), Link("domain", subject.path))
        else:
            link = Link("node", subject.node.meta.name)
            page.row(partial(table.node_row, marker, subject, outage_and_taints(subject)), link)
    return page.sheet("nodes")


def _name_in_full(row: _Row) -> str:
    if isinstance(row.subject, Domain):
        return row.marker + row.subject.name + as_text(node_count(row.subject.rooms))
    return row.marker + row.subject.node.meta.name


def _levels_title(cluster: Domain) -> str:
    deepest = max((domain.path for domain in cluster.descendants()), key=len, default=())
    return " › ".join([*(level_noun(level) for level, _ in deepest), "node"]).upper()


def _largest_job_at_each_level(cluster: Domain) -> str:
    best: dict[str, tuple[node_room.LargestJob, str]] = {}
    for domain in sorted(cluster.descendants(), key=lambda domain: -len(domain.path)):
        job = node_room.largest_job(domain.rooms)
        if job and (domain.level not in best or job > best[domain.level][0]):
            best[domain.level] = job, domain.name
    parts = [f"in one {level_noun(level)}: {job} ({name})" for level, (job, name) in best.items()]
    return f"With one pod a node, the largest job {'; '.join(parts)}." if parts else ""
