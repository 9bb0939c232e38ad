"""The names of Kueue's API, labels and annotations, and ktop's own name for the system."""

NAME = "kueue"
GROUP = "kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")

QUEUE_NAME = f"{GROUP}/queue-name"
PRIORITY_CLASS = f"{GROUP}/priority-class"
POD_GROUP_NAME = f"{GROUP}/pod-group-name"
POD_GROUP_TOTAL_COUNT = f"{GROUP}/pod-group-total-count"
IS_GROUP_WORKLOAD = f"{GROUP}/is-group-workload"
JOB_MIN_PARALLELISM = f"{GROUP}/job-min-parallelism"
MULTIKUEUE = f"{GROUP}/multikueue"
PROVISIONING_REQUEST = f"{GROUP}/provisioning-request"
SLICE_REPLACEMENT_FOR = f"{GROUP}/workload-slice-replacement-for"
