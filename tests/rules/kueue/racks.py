"""A cluster whose flavor `t` has a topology of blocks, racks and nodes. Each node has 8 GPUs."""

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.lab.world import total
from tests.rules.kueue.cluster import Cluster, queue

BLOCK, RACK, HOST = "example.com/block", "example.com/rack", "kubernetes.io/hostname"
TOPOLOGIES = "topologies.kueue.x-k8s.io"
WAITS_FOR_NODES, STUCK_FOR_NODES, NO_NODES = (("starts", "nodes"), ("stuck", "nodes"), ("never", "nodes"))
NO_FLAVOR = ("never", "no-flavor")


def topology(name="fabric", levels=(BLOCK, RACK, HOST)):
    return m.obj(m.KUEUE, "Topology", name, spec={"levels": [{"nodeLabel": level} for level in levels]})


def node(name, gpus=8, pool="t", **spec):
    """Node a1-0 is in block a and rack a1."""
    labels = {"pool": pool, BLOCK: name[0], RACK: name.partition("-")[0], HOST: name}
    return m.node(name, {"cpu": 96, "gpu": gpus}, labels, **spec)


def gpu_queue(name="x", flavors="t", gpus=1000, **options):
    return queue(name, {flavor: {"gpu": gpus} for flavor in flavors}, **options)


def assignment(pods_by_node):
    values = {"individual": {"roots": list(pods_by_node)}}
    counts = {"individual": list(pods_by_node.values())}
    return {"levels": [HOST], "slices": [{"valuesPerLevel": [values], "podCounts": counts}]}


class Racks(Cluster):
    def __init__(self, *objects, nodes="a1-0 a1-1 a2-0 a2-1", hidden=()):
        flavor = m.flavor("t", nodeLabels={"pool": "t"}, topologyName="fabric")
        super().__init__(topology(), flavor, *map(node, nodes.split()), *(objects or [gpu_queue()]), hidden=hidden)

    def gang(self, path, pods, gpus=8, request=None, **options):
        owner = self.waiting(path, {"gpu": gpus}, pods, **options)
        if request:
            self.change_pod_set(owner["metadata"]["name"], topologyRequest=request)
        return owner

    def placed(self, path, pods_by_node, gpus=8, forever=False, priority=0, flavor="t", encoded=None):
        """An admitted job whose pods do not exist yet."""
        pods = sum(pods_by_node.values())
        owner = self.gang(path, pods, gpus, forever=forever, priority=priority)
        owner["spec"]["suspend"] = False
        self.add(owner)
        namespace, name = path.split("/")
        status = m.admission(namespace, flavor, total(owner["spec"]["template"], pods), pods, rfc3339(self.now))
        status["admission"]["podSetAssignments"][0]["topologyAssignment"] = encoded or assignment(pods_by_node)
        self.change_workload(name, status=status)
        return owner
