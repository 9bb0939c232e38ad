"""What operators and the Job controller really wait for, and what they leave behind."""

import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.rules.jobs.cluster import Jobs, as_recorded, forbidden
from tests.rules.nodes.cluster import NAMESPACE
from tests.rules.resourcequota.cluster import exceeded

HALF = m.template("pod", {"gpu": 32})
"""The node holds two of these."""
STARTS, STUCK, NEVER = ("starts", "nodes"), ("stuck", "nodes"), ("never", "nodes")


def unread_owner(kind, name):
    owner = m.obj(*kind.split(), name, NAMESPACE)
    owner["metadata"]["uid"] = f"uid-{name}"
    return owner


def kubeflow(world, name, roles, owner=None, kind="PyTorchJob", **spec):
    """`roles` has the nodes of each role's pods."""
    specs = {role: {"replicas": len(nodes), "template": HALF} for role, nodes in roles.items()}
    spec[f"{kind.removesuffix('Job').lower()}ReplicaSpecs"] = specs
    job = world.create(f"kubeflow.org/v1 {kind}", name, owner, spec=spec)
    for role, nodes in roles.items():
        for index, node in enumerate(nodes):
            world.pod(job, f"{name}-{role}-{index}", HALF, node, {"training.kubeflow.org/replica-type": role.lower()})


def ray_cluster(autoscales=False, **workers):
    group = {"groupName": "group", "minReplicas": 1, "template": HALF, **workers}
    head = {"template": m.template("head", {"cpu": 1})}
    return {"headGroupSpec": head, "workerGroupSpecs": [group], "enableInTreeAutoscaling": autoscales}


def ray_job(world, nodes, status, autoscales=False, **spec):
    cluster = ray_cluster(autoscales, replicas=len(nodes))
    spec = {"rayClusterSpec": cluster, "submissionMode": "K8sJobMode", **spec}
    job = world.create("ray.io/v1 RayJob", "ray", spec=spec, status={"jobDeploymentStatus": status})
    made = world.create("ray.io/v1 RayCluster", "ray-cluster", job, spec=cluster)
    world.owned_pod(made, "head", 1, labels={"ray.io/group": "headgroup"})
    for index, node in enumerate(nodes):
        world.pod(made, f"worker-{index}", HALF, node, {"ray.io/group": "group"})


def test_a_gang_stays_one_under_an_owner_that_ktop_does_not_read():
    world = Jobs()
    kubeflow(world, "train", {"Worker": ["big", "big", None]}, unread_owner("kubeflow.org/v1beta1 Trial", "trial"))
    assert world.verdict("trial") == NEVER


def test_the_other_steps_of_a_workflow_are_no_part_of_its_gang():
    world = Jobs()
    flow = world.workflow("flow", "Running")
    kubeflow(world, "train", {"Worker": ["big", "big"]}, flow)
    world.pod(flow, "step", HALF)
    assert world.verdict("flow") == STARTS
    kubeflow(world, "second", {"Worker": [None, None]}, flow)
    assert world.verdict("flow") == STARTS


def test_a_train_job_needs_all_its_nodes():
    world = Jobs()
    train = world.create("trainer.kubeflow.org/v1alpha1 TrainJob", "train")
    job_set = world.create("jobset.x-k8s.io/v1alpha2 JobSet", "train", train)
    job = world.create("batch/v1 Job", "node", job_set, spec={"parallelism": 3, "completions": 3, "template": HALF})
    for index, node in enumerate(["big", "big", None]):
        world.pod(job, f"node-{index}", HALF, node)
    assert world.verdict("train") == NEVER


@pytest.mark.parametrize(("status", "verdict"), [("Complete", "starts"), ("Ready", "never")])
def test_a_train_job_needs_no_room_for_a_step_that_ends_first(status, verdict):
    world = Jobs()
    steps = [
        {"name": "init", "template": {"spec": {"template": HALF}}},
        {"name": "node", "template": {"spec": {"parallelism": 2, "template": HALF}}},
    ]
    steps[1]["dependsOn"] = [{"name": "init", "status": status}]
    train = world.create("trainer.kubeflow.org/v1alpha1 TrainJob", "train")
    world.create("jobset.x-k8s.io/v1alpha2 JobSet", "train", train, spec={"replicatedJobs": steps})
    assert world.job("train")["verdict"] == verdict


@pytest.mark.parametrize(("least", "verdict"), [(2, STARTS), (3, NEVER)])
def test_an_elastic_minimum_counts_the_master(least, verdict):
    world = Jobs()
    kubeflow(world, "train", {"Master": ["big"], "Worker": ["big", None]}, elasticPolicy={"minReplicas": least})
    assert world.verdict("train") == verdict


@pytest.mark.parametrize(
    ("kind", "spec", "verdict"),
    [
        ("TFJob", {"enableDynamicWorker": True}, STARTS),
        ("MPIJob", {"runPolicy": {"schedulingPolicy": {"minAvailable": 2}}}, STARTS),
        ("MPIJob", {}, NEVER),
    ],
)
def test_other_frameworks_are_elastic_in_their_own_ways(kind, spec, verdict):
    world = Jobs()
    kubeflow(world, "train", {"Worker": ["big", "big", None]}, kind=kind, **spec)
    assert world.verdict("train") == verdict


def test_training_does_not_wait_for_its_evaluator():
    world = Jobs()
    kubeflow(world, "train", {"Worker": ["big", "big"], "Evaluator": [None]}, kind="TFJob")
    assert world.verdict("train") == STARTS


@pytest.mark.parametrize(
    ("status", "options", "verdict"),
    [
        ("Initializing", {}, NEVER),
        ("Initializing", {"autoscales": True}, STARTS),
        ("Initializing", {"submissionMode": ""}, STARTS),  # As in an earlier recording.
        ("Running", {}, STARTS),
    ],
)
def test_a_ray_job_begins_only_with_all_its_workers(status, options, verdict):
    world = Jobs()
    ray_job(world, ["big", "big", None], status, shutdownAfterJobFinishes=True, **options)
    assert world.verdict("ray") == verdict


@pytest.mark.parametrize(
    ("status", "options", "verdict"),
    [
        ("Running", {}, STUCK),
        ("Running", {"deletionStrategy": {"onSuccess": {"policy": "DeleteCluster"}}}, STARTS),
        ("Running", {"shutdownAfterJobFinishes": True}, STARTS),
        ("Complete", {}, STUCK),
        ("Complete", {"shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 3600}, STARTS),
    ],
)
def test_a_ray_jobs_cluster_stays_unless_it_is_shut_down(status, options, verdict):
    world = Jobs()
    ray_job(world, ["big", "big"], status, **options)
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == verdict


def test_a_ray_group_has_no_more_workers_than_its_maximum():
    world = Jobs()
    world.create("ray.io/v1 RayCluster", "ray", spec=ray_cluster(replicas=5, maxReplicas=2))
    assert world.built("ray").pod_count == 3


@pytest.mark.parametrize("is_a_condition", [True, False])
def test_a_ray_clusters_status_tells_of_its_refusal_and_nothing_else_is_recorded(is_a_condition):
    said = "password " + forbidden(exceeded("cpu=1500m", "cpu=0", "cpu=1"))
    condition = {"type": "ReplicaFailure", "status": "True", "message": said}
    status = {"conditions": [condition]} if is_a_condition else {"reason": said}
    world = Jobs()
    world.limit({"cpu": 1})
    cluster = world.create("ray.io/v1 RayCluster", "ray", spec=ray_cluster(minReplicas=0), status=status)
    assert world.verdict("ray") == ("never", "exceeds-quota")
    assert "password" not in as_recorded(cluster)


@pytest.mark.parametrize(
    ("completions", "status", "state"),
    [
        (4, {"succeeded": 1}, "partial"),
        (4, {"failedIndexes": "0,2-3"}, "running"),
        (None, {"succeeded": 1}, "running"),
        (4, {"conditions": [{"type": "FailureTarget", "status": "True"}]}, "running"),
    ],
)
def test_a_job_does_not_wait_for_pods_that_it_will_not_create(completions, status, state):
    world = Jobs()
    job = m.job(NAMESPACE, "job", {"cpu": 1}, 4, spec={"completions": completions}) | {"status": status}
    world.owned_pod(world.add(job), "pod", 1)
    assert world.rows() == {"job": state}


def test_a_job_whose_last_index_failed_has_not_succeeded():
    world = Jobs()
    world.add(m.job(NAMESPACE, "job", {"cpu": 1}, 2) | {"status": {"succeeded": 1, "failedIndexes": "1"}})
    assert world.built("job").outcome is None


def test_a_virtual_machine_and_a_service_with_a_finished_set_up_job_never_leave():
    world = Jobs()
    world.pod(unread_owner("kubevirt.io/v1 VirtualMachineInstance", "vm"), "launcher", HALF, "big")
    server = unread_owner("example.com/v1 Server", "server")
    world.owned_pod(server, "server-0", 1, restartPolicy="Always")
    set_up = world.create("batch/v1 Job", "set-up", server, spec={"template": HALF})
    world.owned_pod(set_up, "set-up-0", 1)
    assert world.job("server")["ends"] is None
    world.finish(set_up)
    assert (world.job("vm")["ends"], world.job("server")["ends"]) == (False, False)


@pytest.mark.parametrize(
    ("said", "after", "verdict"),
    [
        ('configmap "settings" not found', 600, STUCK),
        ('configmap "settings" not found', 1, STARTS),
        ("failed to sync configmap cache: timed out waiting for the condition", 600, STARTS),
    ],
)
def test_a_holder_that_cannot_mount_a_missing_object_never_leaves(said, after, verdict):
    world = Jobs()
    job = world.run(m.job(NAMESPACE, "holder", {"gpu": 64}), waiting="ContainerCreating")
    world.now += after
    world.event(world.children(job)[0], f'MountVolume.SetUp failed for volume "v" : {said}', reason="FailedMount")
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == verdict


@pytest.mark.parametrize(("spec", "verdict"), [({}, STUCK), ({"activeDeadlineSeconds": 600}, STARTS)])
def test_a_holder_in_endless_trouble_ends_at_its_pods_deadline(spec, verdict):
    world = Jobs()
    world.run(m.job(NAMESPACE, "holder", {"gpu": 64}, **spec), waiting="CreateContainerError")
    world.bare_pod("waiter", {"gpu": 1})
    assert world.verdict("waiter") == verdict


@pytest.mark.parametrize(
    ("settings", "gibibytes"),
    [
        ({"spark.executor.pyspark.memory": "4g"}, 7),
        ({"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": str(2**31)}, 5),
        ({"spark.memory.offHeap.size": "4g"}, 3),
    ],
)
def test_an_executor_also_asks_for_python_and_off_heap_memory(settings, gibibytes):
    world = Jobs()
    world.spark("etl", type="Python", sparkConf=settings, executor={"memory": "2g", "memoryOverhead": "1g"})
    assert world.built("etl").pod_sets[1].shape.requests["memory"] == gibibytes * 2**30 * 10**9


def test_a_workflow_waits_for_its_refused_volume_claim():
    world = Jobs()
    world.limit({"requests.storage": "1Gi"})
    refusal = exceeded("requests.storage=2Gi", "requests.storage=0", "requests.storage=1Gi")
    said = f'Waiting for a PVC to be created. persistentvolumeclaims "work" is forbidden: {refusal}'
    world.workflow("flow", "Pending", message=said)
    assert world.verdict("flow") == ("never", "exceeds-quota")


@pytest.mark.parametrize(("spec", "verdict"), [({}, "starts"), ({"schedulerName": "other"}, "unknown")])
def test_a_pipeline_starts_if_its_tasks_surely_do(spec, verdict):
    world = Jobs()
    world.batch_job("holder", {"cpu": 1000}, ["big"])
    task = world.tekton("TaskRun", "task", "Pending", owner=world.tekton("PipelineRun", "pipeline", "Running"))
    world.owned_pod(task, "pod", 1, node=None, **spec)
    assert world.verdict("pipeline") == (verdict, "behind")


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        (forbidden('violates PodSecurity "restricted:latest": privileged'), ("blocked", "invalid-request")),
        (forbidden("unable to validate against any security context constraint: []"), ("blocked", "invalid-request")),
        ('Internal error occurred: failed calling webhook "inject": no endpoints', ("unknown", "unmodelled")),
        ('admission webhook "vpod.kb.io" denied the request: not creating follower pod', ("starts", "starting")),
        (f'services "s" is forbidden: {exceeded("services=1", "services=1", "services=1")}', ("unknown", "quota")),
    ],
)
def test_refusals_that_are_not_about_a_pods_size(said, verdict):
    world = Jobs()
    world.limit({"services": 1}, {"services": 1})
    world.event(world.batch_job("waiter", {"cpu": 1}), f"Error creating: {said}")
    assert world.verdict("waiter") == verdict


def test_a_repeated_refusal_is_as_new_through_the_newer_events_api():
    world = Jobs()
    about = m.reference(unread_owner("example.com/v1 App", "app"))
    note = forbidden(exceeded("cpu=2", "cpu=0", "cpu=1"))
    last = rfc3339(world.now + 3600)
    world.create("events.k8s.io/v1 Event", "event", regarding=about, note=note, deprecatedLastTimestamp=last)
    world.now += 3600
    assert world.verdict("app") == ("never", "exceeds-quota")
