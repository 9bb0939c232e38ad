"""A cluster that KAI schedules. The right values in these tests come from KAI v0.17.0's pkg/scheduler."""

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.rules.nodes.cluster import NAMESPACE, Cluster, priority_class

GPU = m.GPU
POOL = "kai.scheduler/node-pool"
QUEUE = "kai.scheduler/queue"
GANG = "kai.scheduler/batch-min-member"
QUEUES = "queues.scheduling.run.ai"
SHARDS = "schedulingshards.kai.scheduler"
CLASSES = {"train": 50, "build-preemptible": 75, "build": 100, "inference": 125}
UNLIMITED = (-1, -1)


def queue(name, gpu=UNLIMITED, cpu=UNLIMITED, memory=UNLIMITED, parent=None, weight=1, pool=None, **spec):
    """Each resource is its quota and its limit, or None to leave it out."""
    stated = {"gpu": gpu, "cpu": cpu, "memory": memory}
    resources = {key: {"quota": v[0], "limit": v[1], "overQuotaWeight": weight} for key, v in stated.items() if v}
    spec = {"resources": resources, "parentQueue": parent, **spec}
    return m.obj("scheduling.run.ai/v2", "Queue", name, labels=pool and {POOL: pool}, spec=spec)


def shard(**spec):
    return m.obj("kai.scheduler/v1", "SchedulingShard", "default", spec=spec)


def node(name, gpus, pool=None, labels=None):
    return m.node(
        name, {"cpu": 100, "memory": "1Ti", "gpu": gpus}, {**({POOL: pool} if pool else {}), **(labels or {})}
    )


def manifest(name, queue, asks, pods=1, gang=None, annotations=None, kind="Job", **spec):
    labels = {QUEUE: queue} if queue else None
    if kind == "Job":
        made = m.job(NAMESPACE, name, asks, pods, labels, schedulerName="kai-scheduler", **spec)
        made["metadata"]["annotations"] = {GANG: str(gang or pods)}
    else:
        made = m.service(NAMESPACE, name, asks, pods, labels, kind=kind, schedulerName="kai-scheduler", **spec)
    made["spec"]["template"]["metadata"]["annotations"] = annotations or {}
    return made


class Kai(Cluster):
    """Unless it is given `nodes`, it has one, "big", with 8 GPUs."""

    def __init__(self, *objects, nodes=None, hidden=()):
        classes = [priority_class(name, value) for name, value in CLASSES.items()]
        super().__init__(*classes, *(nodes or [node("big", 8)]), *objects, hidden=hidden)

    def train(self, name, queue, asks, on=(None,), gang=None, minutes=None, annotations=None, **group):
        """A Job with a pod for each entry of `on`. A number in place of `asks` is that many GPUs."""
        self.now += 1
        job = manifest(name, queue, _asks(asks), len(on), gang, annotations)
        if minutes:
            job["spec"]["activeDeadlineSeconds"] = minutes * 60
            job["status"] = {"startTime": rfc3339(self.now)}
        self.add(job)
        self.pod_group(job, queue, gang or len(on), **group)
        for index, node in enumerate(on):
            self._member(job, job, f"{name}-{index}", node)
        return job

    def serve(self, name, queue, asks, on=(None,), priority="inference", annotations=None, **group):
        """A Deployment, with a PodGroup for each pod."""
        self.now += 1
        deployment = self.add(manifest(name, queue, _asks(asks), len(on), None, annotations, kind="Deployment"))
        replica_set = self.add(
            m.obj("apps/v1", "ReplicaSet", name, NAMESPACE, None, deployment, spec=deployment["spec"])
        )
        for index, node in enumerate(on):
            pod = self._member(replica_set, None, f"{name}-{index}", node)
            self.pod_group(pod, queue, 1, priority, **group)
        return deployment

    def _member(self, owner, group_owner, name, node):
        template = owner["spec"]["template"]
        pod = self.pod(owner, name, template, node)
        group = {"pod-group-name": _group_name(group_owner or pod)}
        pod["metadata"]["annotations"] = template["metadata"]["annotations"] | group
        return self.add(pod)

    def pod_group(self, owner, queue, gang, priority="train", pool=None, **spec):
        spec = {"queue": queue, "minMember": gang, "priorityClassName": priority, **spec}
        labels = pool and {POOL: pool}
        self.add(
            m.obj("scheduling.run.ai/v2alpha2", "PodGroup", _group_name(owner), NAMESPACE, labels, owner, spec=spec)
        )

    def refuse(self, job, reason, **details):
        explanation = {"reason": reason, "details": {"queueDetails": details} if details else None}
        condition = {"type": "UnschedulableOnNodePool", "status": "True", "message": "no", "reasons": [explanation]}
        condition["lastTransitionTime"] = rfc3339(self.now)
        self.add(self.group_of(job) | {"status": {"schedulingConditions": [condition]}})

    def group_of(self, owner):
        return self.find("PodGroup", _group_name(owner))

    def view(self, name):
        return next(view for view in self.picture().jobs.values() if view.job.name == name)

    def victims(self, name):
        return [self.monitor.jobs[uid].name for uid in self.view(name).finding.blockers]

    def fair_shares(self, resource=GPU):
        """In whole units, for each queue that has one."""
        return {
            key.name: setting.amount[1] / 10**9
            for key, row in self.picture().queues.items()
            for setting in row.settings
            if setting.field == "fair share" and setting.amount[0] == resource
        }


def _asks(asks):
    return asks if isinstance(asks, dict) else {"gpu": asks}


def _group_name(owner):
    return f"pg-{owner['metadata']['name']}-{owner['metadata']['uid']}"
