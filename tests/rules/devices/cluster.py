"""Nodes whose GPUs a driver publishes, and pods that claim them.

The right values are those of the scheduler's dynamicresources plugin and its structured allocator in Kubernetes 1.35.
"""

from tests.lab import manifests as m
from tests.rules.nodes.cluster import NAMESPACE, Cluster

DRA = "resource.k8s.io/v1"
DRIVER = GPU_CLASS = "gpu.example.com"
DEVICES = f"{GPU_CLASS}.deviceclass.resource.k8s.io/devices"
SLICES = "resourceslices.resource.k8s.io"
CLASSES = "deviceclasses.resource.k8s.io"
CLAIMS = "resourceclaims.resource.k8s.io"
NO_FREE_DEVICE = "0/1 nodes are available: 1 cannot allocate all claims."

STARTING = ("starts", "starting")
WAITS = ("starts", "nodes")
STUCK = ("stuck", "nodes")
NEVER = ("never", "nodes")


def has(attribute, value):
    return f"device.attributes['{DRIVER}'].{attribute} == '{value}'"


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name=GPU_CLASS, *narrower, **spec):
    matching = selectors(f"device.driver == '{DRIVER}'", *narrower)
    return m.obj(DRA, "DeviceClass", name, spec={"selectors": matching, **spec})


def gpu(**attributes):
    return {"attributes": {name: {"string": value} for name, value in attributes.items()}}


def resource_slice(node, devices, name=None, generation=1, slices=1, **spec):
    """`devices` is their number, or a list of their fields. They are named gpu-0, gpu-1 and so on."""
    fields = [{}] * devices if isinstance(devices, int) else devices
    pool = {"name": node, "generation": generation, "resourceSliceCount": slices}
    listed = [{"name": f"gpu-{index}", **each} for index, each in enumerate(fields)]
    spec = {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": listed, **spec}
    return m.obj(DRA, "ResourceSlice", name or node, spec=spec)


def exactly(count=1, *narrower, of=GPU_CLASS, **fields):
    return {"deviceClassName": of, "count": count, "selectors": selectors(*narrower), **fields}


def claim_spec(*requests, **devices):
    """A list stands for alternatives."""
    listed = []
    for index, request in enumerate(requests):
        if isinstance(request, list):
            alternatives = [{"name": f"choice-{number}", **each} for number, each in enumerate(request)]
            listed.append({"name": f"request-{index}", "firstAvailable": alternatives})
        else:
            listed.append({"name": f"request-{index}", "exactly": request})
    return {"devices": {"requests": listed, **devices}}


def template(name, *requests, namespace=NAMESPACE, **devices):
    return m.obj(DRA, "ResourceClaimTemplate", name, namespace, spec={"spec": claim_spec(*requests, **devices)})


def named_claim(name, *requests, namespace=NAMESPACE):
    return m.obj(DRA, "ResourceClaim", name, namespace, spec=claim_spec(*requests))


def from_template(name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]}


def by_name(name):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}


def allocated(node, indexes, *pods):
    results = [{"request": "request-0", "driver": DRIVER, "pool": node, "device": f"gpu-{index}"} for index in indexes]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {
        "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}},
        "reservedFor": [{"resource": "pods", "uid": pod["metadata"]["uid"]} for pod in pods],
    }


class DeviceCluster(Cluster):
    def __init__(self, *objects, hidden=(), **devices_by_node):
        super().__init__(device_class(), *objects, hidden=hidden)
        for node, devices in devices_by_node.items():
            self.add(m.node(node, {"cpu": 8}), resource_slice(node, devices))

    def holder(self, name, node, indexes, forever=False, of=GPU_CLASS, **options):
        """One pod that runs with these devices of the node."""
        self.add(template(name, exactly(len(indexes), of=of)))
        make = self.service if forever else self.batch_job
        owner = make(name, {"cpu": 1}, [node], **from_template(name), **options)
        self.make_claims(owner, name, node, indexes)
        return owner

    def waiter(self, name, *requests, gang=0, devices=None, **spec):
        """Its pods and their claims exist."""
        self.add(template(name, *requests, **(devices or {})))
        if gang:
            owner = self.pytorch_job(name, {"cpu": 1}, [None] * gang, **from_template(name), **spec)
        else:
            owner = self.batch_job(name, {"cpu": 1}, [None], **from_template(name), **spec)
        self.make_claims(owner, name)
        return owner

    def make_claims(self, owner, template_name, node=None, indexes=()):
        spec = self.find("ResourceClaimTemplate", template_name)["spec"]["spec"]
        for pod in self.children(owner):
            claim = m.obj(DRA, "ResourceClaim", f"{pod['metadata']['name']}-gpu", NAMESPACE, owner=pod, spec=spec)
            self.add(claim | ({"status": allocated(node, indexes, pod)} if node else {}))
            pod["status"]["resourceClaimStatuses"] = [{"name": "gpu"}]
            self.add(pod)

    def refused(self, name):
        self.unschedulable(self.find("Pod", f"{name}-0"), NO_FREE_DEVICE)

    def room(self, node):
        """For each resource but CPU and pods, how much is in use and how much there is."""
        [room] = [room for room in self.picture().nodes if room.node.meta.name == node]
        others = room.node.allocatable.keys() - {"cpu", "pods"}
        return {name: (room.requested.get(name, 0) // 10**9, room.node.allocatable[name] // 10**9) for name in others}
