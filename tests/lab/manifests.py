"""Short ways to write objects."""

GPU = "nvidia.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
KUEUE = "kueue.x-k8s.io/v1beta2"
VOLCANO = "scheduling.volcano.sh/v1beta1"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


def obj(api_version, kind, name, namespace=None, labels=None, owner=None, **rest):
    meta = {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": owner and [reference(owner)]}
    return {"apiVersion": api_version, "kind": kind, "metadata": {k: v for k, v in meta.items() if v}, **rest}


def reference(owner):
    meta = owner["metadata"]
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": meta["name"],
        "uid": meta["uid"],
        "controller": True,
    }


def written(amounts):
    return {GPU if name == "gpu" else name: str(amount) for name, amount in (amounts or {}).items()}


def container(asks=None, limits=None, name="main", image="example.com/batch:1", **rest):
    requests = written(asks)
    limits = written(limits) | ({GPU: requests[GPU]} if GPU in requests else {})
    return {"name": name, "image": image, "resources": {"requests": requests, "limits": limits}, **rest}


def template(app, asks=None, limits=None, image="example.com/batch:1", **spec):
    containers = [container(asks, limits, image=image)]
    return {"metadata": {"labels": {"app": app}}, "spec": {"restartPolicy": "Never", "containers": containers, **spec}}


def job(namespace, name, asks=None, pods=1, labels=None, spec=None, **pod_spec):
    body = {"parallelism": pods, "completions": pods, "template": template(name, asks, **pod_spec), **(spec or {})}
    return obj("batch/v1", "Job", name, namespace, labels, spec=body)


def service(namespace, name, asks=None, pods=1, labels=None, kind="StatefulSet", **pod_spec):
    pod = template(name, asks, restartPolicy="Always", **pod_spec)
    return obj(
        "apps/v1",
        kind,
        name,
        namespace,
        labels,
        spec={"replicas": pods, "selector": {"matchLabels": {"app": name}}, "template": pod},
    )


def namespace(name, labels=None):
    return obj("v1", "Namespace", name, labels=labels)


def node(name, room, labels=None, **spec):
    room = {"pods": "1000", **written(room)}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return obj("v1", "Node", name, labels=labels, spec=spec, status=status)


def claim_spec(size="1Gi", storage_class="", mode="ReadWriteOnce", **spec):
    named = {} if storage_class is None else {"storageClassName": storage_class}
    return {"accessModes": [mode], "resources": {"requests": {"storage": size}}, **named, **spec}


def claim(namespace, name, owner=None, **spec):
    return obj("v1", "PersistentVolumeClaim", name, namespace, owner=owner, spec=claim_spec(**spec))


def volume(name, reached_from=None, labels=None, mode="ReadWriteOnce", **spec):
    """`reached_from` are the labels of the nodes that can use it."""
    if reached_from:
        wanted = [{"key": key, "operator": "In", "values": [value]} for key, value in reached_from.items()]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": wanted}]}}
    spec |= {"accessModes": [mode], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    return obj("v1", "PersistentVolume", name, labels=labels, spec=spec)


def storage_class(name, mode="WaitForFirstConsumer", provisioner="example.com/disks", **fields):
    return obj("storage.k8s.io/v1", "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def mounting(claim_name):
    """This and the next few give fields of a pod spec."""
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]}


def _required(rule, key, labels, term):
    terms = [{"topologyKey": key, "labelSelector": {"matchLabels": labels}, **term}]
    return {"affinity": {rule: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


def beside(labels, key=HOSTNAME, **term):
    return _required("podAffinity", key, labels, term)


def apart_from(labels, key=HOSTNAME, **term):
    return _required("podAntiAffinity", key, labels, term)


def spread(labels, key="zone", **fields):
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": labels}, **fields}]}


def listening(number, **fields):
    return {"containers": [container({"cpu": 1}, ports=[{"containerPort": number, "hostPort": number, **fields}])]}


def quota(namespace, hard, name="compute", **spec):
    return obj("v1", "ResourceQuota", name, namespace, spec={"hard": {k: str(v) for k, v in hard.items()}, **spec})


def limit_range(namespace, **limits):
    return obj("v1", "LimitRange", "limits", namespace, spec={"limits": [{"type": "Container", **limits}]})


def flavor(name, **spec):
    return obj(KUEUE, "ResourceFlavor", name, spec=spec)


def resource_groups(flavors):
    """{flavor: {resource: nominal, or (nominal, borrowing limit, lending limit)}}, as one group."""

    def entry(name, value):
        fields = zip(
            ("nominalQuota", "borrowingLimit", "lendingLimit"),
            value if isinstance(value, tuple) else (value,),
            strict=False,
        )
        return {
            "name": GPU if name == "gpu" else name,
            **{key: str(amount) for key, amount in fields if amount is not None},
        }

    listed = [
        {"name": name, "resources": [entry(*pair) for pair in quotas.items()]} for name, quotas in flavors.items()
    ]
    return [{"coveredResources": [r["name"] for r in listed[0]["resources"]], "flavors": listed}] if listed else []


def cluster_queue(name, flavors, cohort=None, **spec):
    spec = {"namespaceSelector": {}, "resourceGroups": resource_groups(flavors), **spec}
    return obj(KUEUE, "ClusterQueue", name, spec=spec | ({"cohortName": cohort} if cohort else {}))


def cohort(name, flavors=None, **spec):
    return obj(KUEUE, "Cohort", name, spec={"resourceGroups": resource_groups(flavors or {}), **spec})


def local_queue(namespace, target, name="main", **spec):
    return obj(KUEUE, "LocalQueue", name, namespace, spec={"clusterQueue": target, **spec})


def workload(owner, queue="main", priority=0, **pod_set):
    spec, meta = owner["spec"], owner["metadata"]
    pods = {
        "name": "main",
        "count": spec.get("parallelism") or spec["replicas"],
        "template": spec["template"],
        **pod_set,
    }
    return obj(
        KUEUE,
        "Workload",
        f"{meta['name']}-wl",
        meta["namespace"],
        owner=owner,
        spec={"queueName": queue, "priority": priority, "podSets": [pods]},
    )


def admission(queue, flavor_name, usage, pods, time):
    assignment = {
        "name": "main",
        "count": pods,
        "flavors": dict.fromkeys(written(usage), flavor_name),
        "resourceUsage": written(usage),
    }
    conditions = [
        {"type": type, "status": "True", "lastTransitionTime": time} for type in ("QuotaReserved", "Admitted")
    ]
    return {"admission": {"clusterQueue": queue, "podSetAssignments": [assignment]}, "conditions": conditions}


def reservation(flavors):
    return {
        "flavorsReservation": [
            {"name": name, "resources": [{"name": r, "total": a} for r, a in written(used).items()]}
            for name, used in flavors.items()
        ]
    }


def volcano_queue(name, capability=None, **spec):
    return obj(VOLCANO, "Queue", name, spec={"weight": 1, "capability": written(capability), **spec})


def volcano_job(namespace, name, queue, asks, pods=1, gang=None, labels=None):
    tasks = [{"name": "worker", "replicas": pods, "minAvailable": gang or pods, "template": template(name, asks)}]
    spec = {"queue": queue, "schedulerName": "volcano", "minAvailable": gang or pods, "tasks": tasks}
    return obj("batch.volcano.sh/v1alpha1", "Job", name, namespace, labels, spec=spec)


def pod_group(owner, minimum, phase="Pending"):
    meta, spec = owner["metadata"], owner["spec"]
    body = {"queue": spec["queue"], "minMember": spec["minAvailable"], "minResources": written(minimum)}
    return obj(
        VOLCANO, "PodGroup", f"{meta['name']}-pg", meta["namespace"], owner=owner, spec=body, status={"phase": phase}
    )


def role(user, rules, namespace=None):
    """A role and its binding. Each rule is (group, resources, verbs)."""
    api, kind = "rbac.authorization.k8s.io", "Role" if namespace else "ClusterRole"
    rules = [
        {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
        for group, resources, verbs in rules
    ]
    binding = {
        "roleRef": {"apiGroup": api, "kind": kind, "name": user},
        "subjects": [{"apiGroup": api, "kind": "User", "name": user}],
    }
    return obj(f"{api}/v1", kind, user, namespace, rules=rules), obj(
        f"{api}/v1", f"{kind}Binding", user, namespace, **binding
    )
