"""The table of job kinds. A kind that is not here still gets a row, from its pods or its refusal."""

from typing import Any

from ktop.kube.owner import OwnerKind, owner_kind
from ktop.kube.owners import argo, builtin, operators, spark, tekton

_SUSPEND = ("spec", "suspend")
_KUBEFLOW: dict[str, Any] = {
    "wire": operators.KubeflowJob,
    "read": operators.read_kubeflow,
    "role_labels": ("training.kubeflow.org/replica-type", "training.kubeflow.org/job-role"),
    "together": True,
    "suspend_field": ("spec", "runPolicy", "suspend"),
}
_REPLICATED: dict[str, Any] = {
    "wire": builtin.Replicated,
    "read": builtin.read_replicated,
    "ends": False,
    "retries_slowly": True,
}
_RAY: dict[str, Any] = {"role_labels": ("ray.io/group",), "together": True, "suspend_field": _SUSPEND}
_TEKTON: dict[str, Any] = {"wire": tekton.Run, "read": tekton.read_run, "optional": True}

JOBS = owner_kind("batch", "Job", builtin.Job, builtin.read_job, suspend_field=_SUSPEND)
REPLICA_SETS = owner_kind("apps", "ReplicaSet", short_names=("rs",), **_REPLICATED)
PIPELINE_RUNS = owner_kind("tekton.dev", "PipelineRun", short_names=("pr", "prs"), **_TEKTON)

# fmt: off
OWNER_KINDS: tuple[OwnerKind, ...] = (
    JOBS,
    owner_kind("batch", "CronJob", builtin.CronJob, builtin.read_cron_job, access="manifest"),
    owner_kind("apps", "Deployment", short_names=("deploy",), delegates=True, **_REPLICATED),
    REPLICA_SETS,
    owner_kind("apps", "StatefulSet", short_names=("sts",), creates_claims=True, **_REPLICATED),
    owner_kind("apps", "DaemonSet", builtin.Replicated, builtin.read_daemon_set, ends=False, short_names=("ds",)),
    owner_kind("jobset.x-k8s.io", "JobSet", operators.JobSet, operators.read_job_set,
               delegates=True, creates_claims=True, suspend_field=_SUSPEND),
    owner_kind("kubeflow.org", "PyTorchJob", **_KUBEFLOW),
    owner_kind("kubeflow.org", "TFJob", **_KUBEFLOW),
    owner_kind("kubeflow.org", "MPIJob", **_KUBEFLOW),
    owner_kind("kubeflow.org", "XGBoostJob", **_KUBEFLOW),
    owner_kind("kubeflow.org", "JAXJob", **_KUBEFLOW),
    owner_kind("kubeflow.org", "PaddleJob", **_KUBEFLOW),
    owner_kind("trainer.kubeflow.org", "TrainJob", operators.TrainJob, operators.read_train_job,
               delegates=True, suspend_field=_SUSPEND),
    owner_kind("ray.io", "RayJob", operators.RayJob, operators.read_ray_job, delegates=True, **_RAY),
    owner_kind("ray.io", "RayCluster", operators.RayCluster, operators.read_ray_cluster, ends=False, **_RAY),
    owner_kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet", operators.LeaderWorkerSet,
               operators.read_leader_worker_set, ends=False, delegates=True, creates_claims=True,
               short_names=("lws",)),
    owner_kind("argoproj.io", "Workflow", argo.Workflow, argo.read_workflow,
               suspend_field=_SUSPEND, short_names=("wf",)),
    owner_kind("sparkoperator.k8s.io", "SparkApplication", spark.SparkApplication, spark.read_spark_application,
               role_labels=("spark-role",), together=True, optional=True, short_names=("sparkapp",)),
    owner_kind("tekton.dev", "TaskRun", short_names=("tr", "trs"), **_TEKTON),
    PIPELINE_RUNS,
)
# fmt: on

# By group and kind. These run until someone stops them, although their pods are not restarted.
SERVICES = frozenset({("kubevirt.io", "VirtualMachineInstance")})

# By group and kind. Each child of these is a job of its own, unless it is a service.
LAUNCHERS = frozenset(
    {
        ("batch", "CronJob"),
        ("argoproj.io", "CronWorkflow"),
        ("ray.io", "RayCronJob"),
        ("sparkoperator.k8s.io", "ScheduledSparkApplication"),
        (PIPELINE_RUNS.group, PIPELINE_RUNS.name),
        ("keda.sh", "ScaledJob"),
        ("", "Node"),
    }
)
