"""Today's nodes are not the last word where something adds nodes, or shares out their devices."""

from ktop.model.doubts import NotModelled
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.node_changes import may_add_nodes
from ktop.model.placement import NODES_SYSTEM
from ktop.model.reasons import Scaling
from ktop.model.system import Context
from ktop.systems.nodes import wording


def node_on_its_way(context: Context, job: Job) -> Finding | None:
    return Finding("starts", Scaling(), NODES_SYSTEM) if job.scale_up else None


def unless_nodes_can_change(context: Context, job: Job, finding: Finding) -> Finding:
    growth = may_add_nodes(context.store, job)
    if growth and (growth.has_autoscaler or finding.verdict == "never"):
        finding = finding.doubted(growth)
    for replicas in job.replicas:
        for resource in replicas.shape.requests:
            if replicas.shape.uses_dra or resource.startswith(context.shared_devices):
                return finding.doubted(NotModelled(wording.SHARED_DEVICES))
    return finding
