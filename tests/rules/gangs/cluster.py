"""Pod groups in each of their four forms, as in k8s.io/api 0.35 to 0.37 and scheduler-plugins' API."""

from tests.lab import manifests as m
from tests.rules.nodes.cluster import NAMESPACE, Cluster

COSCHEDULER = "scheduler-plugins-scheduler"
LABELS = {"coscheduling": "scheduling.x-k8s.io/pod-group", "old-coscheduling": "pod-group.scheduling.sigs.k8s.io"}
FORMS = ("pod-group", "workload", *LABELS)
EIGHT = {"gpu": 8}


def group(form, name, minimum, **spec):
    """With no minimum, its policy is `basic`."""
    policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    api_version, kind, fields = {
        "pod-group": ("scheduling.k8s.io/v1beta1", "PodGroup", {"schedulingPolicy": policy}),
        "workload": ("scheduling.k8s.io/v1alpha1", "Workload", {"podGroups": [{"name": "workers", "policy": policy}]}),
        "coscheduling": ("scheduling.x-k8s.io/v1alpha1", "PodGroup", {"minMember": minimum}),
        "old-coscheduling": ("scheduling.sigs.k8s.io/v1alpha1", "PodGroup", {"minMember": minimum}),
    }[form]
    return m.obj(api_version, kind, name, NAMESPACE, spec=fields | spec)


def template(form, group_name, asks=EIGHT, **spec):
    made = m.template("train", asks)
    if form in LABELS:
        made["metadata"]["labels"][LABELS[form]] = group_name
        made["spec"]["schedulerName"] = COSCHEDULER
    elif form == "workload":
        made["spec"]["workloadRef"] = {"name": group_name, "podGroup": "workers"}
    else:
        made["spec"]["schedulingGroup"] = {"podGroupName": group_name}
    made["spec"] |= spec
    return made


def job(name, pod_template, pods):
    return m.job(NAMESPACE, name, pods=pods, spec={"template": pod_template})


class GangCluster(Cluster):
    """Each node has 8 GPUs."""

    def __init__(self, nodes, *objects, **options):
        super().__init__(*(m.node(f"n{index}", {"cpu": 64, "gpu": 8}) for index in range(nodes)), *objects, **options)

    def member(self, name, pod_template, nodes, pods=None):
        """A Job with one pod for each entry of `nodes`, where None is a pod that is not placed."""
        self.now += 1
        owner = self.add(job(name, pod_template, pods or len(nodes)))
        for index, node in enumerate(nodes):
            self.pod(owner, f"{name}-{index}", pod_template, node, pod_template["metadata"]["labels"])
        return owner

    def bare_member(self, name, pod_template):
        labels = pod_template["metadata"]["labels"]
        return self.add(m.obj("v1", "Pod", name, NAMESPACE, labels, spec=pod_template["spec"]))

    def names(self):
        return sorted(each["name"] for each in self.report()["jobs"])
