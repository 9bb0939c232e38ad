"""The names by which Volcano and its objects are known."""

NAME = "volcano"
"""The system's name within ktop and in its JSON."""
GROUP = "scheduling.volcano.sh"
BATCH_GROUP = "batch.volcano.sh"
BUS_GROUP = "bus.volcano.sh"

SCHEDULER_NAME = "volcano"
ROOT = "root"
DEFAULT_QUEUE = "default"
SHARED_DEVICES = ("volcano.sh/",)

GROUP_NAME_ANNOTATION = "scheduling.k8s.io/group-name"
QUEUE_NAME_ANNOTATION = f"{GROUP}/queue-name"
MIN_MEMBER_ANNOTATION = f"{GROUP}/group-min-member"
PREEMPTABLE_ANNOTATION = "volcano.sh/preemptable"
NODE_GROUP_LABEL = "volcano.sh/nodegroup-name"
