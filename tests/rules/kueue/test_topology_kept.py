"""What is worked out about a topology's nodes is kept between judgements, which must not change any answer."""

import pytest

from tests.lab import manifests as m
from tests.rules.kueue.racks import BLOCK, HOST, RACK, WAITS_FOR_NODES, Racks, node, topology
from tests.rules.kueue.test_shortcuts import assert_changed_as_if_judged_afresh

TAINT = {"key": "new", "effect": "NoSchedule"}
CHANGES = {
    "the holder ends": lambda c: c.finish(c.find("Job", "holder")),
    "a node comes": lambda c: c.add(node("a2-1")),
    "a node goes": lambda c: c.remove(c.find("Node", "a1-1")),
    "a node grows": lambda c: c.add(node("a2-0", gpus=16)),
    "a node is cordoned": lambda c: c.add(node("a1-1", unschedulable=True)),
    "a node gets a taint": lambda c: c.add(node("a1-1", taints=[TAINT])),
    "a node leaves the flavor": lambda c: c.add(node("a1-1", pool="other")),
    "the topology loses a level": lambda c: c.add(topology(levels=(BLOCK, HOST))),
    "the flavor gets other nodes": lambda c: c.add(m.flavor("t", nodeLabels={RACK: "a2"}, topologyName="fabric")),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_counts_of_nodes_do_not_outlast_what_they_rest_on(change):
    cluster = Racks(nodes="a1-0 a1-1 a2-0")
    cluster.placed("x/holder", {"a1-0": 1})
    cluster.gang("x/waiter", 2, request={"required": RACK})
    before = cluster.job("waiter")
    assert (before["verdict"], before["cause"]) == WAITS_FOR_NODES
    change(cluster)
    assert_changed_as_if_judged_afresh(cluster, before)
