"""The domains that Kueue chooses. The values are from TestFindTopologyAssignments in its tas_cache_test.go."""

import pytest

from ktop.kube.quantity import ONE
from ktop.systems.kueue.topology import placing
from ktop.systems.kueue.topology.capacity import PodCounter
from ktop.systems.kueue.topology.domains import DomainPool, DomainRoom, Layout
from ktop.systems.kueue.topology.gang import Gang, GangRules, first_height, height_of, slice_sizes
from ktop.systems.kueue.topology.request import SliceLayer, TopologyRequest

LEVELS = ("block", "rack", "host")
UNEVEN = {"b1/r1/x3": 1, "b1/r2/x5": 1, "b1/r2/x1": 1, "b1/r2/x6": 1, "b2/r1/x2": 1, "b2/r2/x4": 2}


def placed(cpus_by_node, pods, cpus=1, leader=0, slices=None, **levels):
    """The workers by host, and then the leader."""
    request = TopologyRequest(slices=(SliceLayer(*slices),) if slices else (), **levels)
    pool = DomainPool()
    room = DomainRoom(pool, {node: pool.leaf({"cpu": free * ONE}) for node, free in cpus_by_node.items()})
    counter = PodCounter(
        size=(("cpu", cpus * ONE),),
        leader=(("cpu", leader * ONE),) if leader else (),
        slice_sizes=slice_sizes(request, LEVELS),
        slice_height=height_of(slices[0], LEVELS) if slices else 0,
    )
    layout = Layout(LEVELS, {node: tuple(node.split("/")) for node in cpus_by_node})
    gangs = (Gang(GangRules("flavor", "main", request, layout, counter, first_height(request, LEVELS)), pods),)
    assert placing.fits(room, gangs)
    return [{leaf[-2:]: count for leaf, count in charge.leaves} for charge in placing.place(room, gangs)]


def one_rack(**cpus):
    return {f"b1/r1/{host}": free for host, free in cpus.items()}


@pytest.mark.parametrize(
    ("nodes", "pods", "hosts"),
    [
        (one_rack(x3=6, x5=5, x1=4, x6=2), 12, {"x1": 4, "x3": 6, "x6": 2}),
        (one_rack(x3=3, x5=2, x1=2), 4, {"x1": 2, "x5": 2}),
        (one_rack(x3=4, x5=3, x1=2), 6, {"x1": 2, "x3": 4}),
    ],
)
def test_best_fit_takes_the_roomiest_hosts_and_the_tightest_for_the_last_slices(nodes, pods, hosts):
    assert placed(nodes, pods, required="block", slices=("host", 2)) == [hosts]


@pytest.mark.parametrize("levels", [{"preferred": "block"}, {}])
def test_slices_are_spread_over_blocks_where_none_is_required(levels):
    assert placed(UNEVEN, 4, slices=("rack", 2), **levels) == [{"x1": 1, "x5": 1, "x4": 2}]


def test_a_block_counts_only_whole_slices():
    nodes = {"b1/r1/x3": 2, "b1/r2/x5": 2, "b1/r3/x1": 2, "b2/r4/x6": 3, "b2/r5/x2": 3}
    assert placed(nodes, 6, required="block", slices=("rack", 3)) == [{"x6": 3, "x2": 3}]


def test_the_leader_goes_where_it_costs_the_workers_nothing():
    workers, leader = placed(one_rack(h1=2, h2=4, h3=3), 4, cpus=2, leader=1, required="rack")
    assert (workers, leader) == ({"h1": 1, "h2": 2, "h3": 1}, {"h3": 1})
