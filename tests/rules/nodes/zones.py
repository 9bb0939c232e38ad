"""Nodes in zones, and pods that have their template's labels."""

from tests.lab import manifests as m
from tests.rules.nodes.cluster import Cluster

CPU = {"cpu": 1}
FULL = {"cpu": 8}
STARTS_NOW = ("starts", "starting", None)


class Zones(Cluster):
    """A node's zone is the first letter of its name."""

    def __init__(self, *names, **cluster):
        nodes = (m.node(name, FULL, {m.HOSTNAME: name, "zone": name[0]}) for name in names or ("a1", "a2", "b1"))
        super().__init__(*nodes, **cluster)

    def pod(self, owner, name, template, node=None, labels=None, waiting=None):
        return super().pod(owner, name, template, node, template["metadata"]["labels"] | (labels or {}), waiting)

    def answer(self, name="waiter"):
        job = self.job(name)
        return job["verdict"], job["cause"], job["cause_detail"]
