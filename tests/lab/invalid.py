"""Job manifests with one mistake each, and a few that only look wrong. The live tests put the same to a real server."""

from tests.lab import manifests as m

POD = "spec.template.spec"
RESOURCES = f"{POD}.containers[0].resources"


def _job(**spec):
    return m.job(None, "j", {"cpu": "0"}, spec=spec)


def _pod(**fields):
    job = _job()
    job["spec"]["template"]["spec"] |= fields
    return job


def _container(**fields):
    return _pod(containers=[{"name": "main", "image": "example.com/batch:1", **fields}])


def _named(**metadata):
    return _job() | {"metadata": metadata}


def _deployment(**spec):
    deployment = m.service(None, "j", kind="Deployment")
    deployment["spec"] |= spec
    return deployment


# The field that the error must name, and the manifest.
REFUSED = {
    "a GPU line one level out": (f"{RESOURCES}.{m.GPU}", _container(resources={"limits": None, m.GPU: 8})),
    "resource for resources": (f"{POD}.containers[0].resource ", _container(resource={"limits": {m.GPU: 1}})),
    "parallelism in the pod": (f"{POD}.parallelism", _pod(parallelism=8)),
    "parallelism at the top": ("parallelism", _job() | {"parallelism": 8}),
    "fewer than no pods": ("spec.parallelism", _job(parallelism=-2)),
    "a count in quotes": ("spec.parallelism", _job(parallelism="2")),
    "half a GPU": (f"{RESOURCES}.limits[{m.GPU}]", _container(resources={"limits": {m.GPU: 0.5}})),
    "a GPU without a limit": (f"{RESOURCES}.limits[{m.GPU}]", _container(resources={"requests": {m.GPU: 1}})),
    "a GPU without its vendor": (f"{RESOURCES}.limits[gpu]", _container(resources={"limits": {"gpu": 1}})),
    "GB for Gi": (f"{RESOURCES}.requests[memory]", _container(resources={"requests": {"memory": "1GB"}})),
    "negative CPU": (f"{RESOURCES}.requests[cpu]", _container(resources={"requests": {"cpu": -1}})),
    "a number as a variable": (f"{POD}.containers[0].env[0].value", _container(env=[{"name": "N", "value": 3}])),
    "a command that is no list": (f"{POD}.containers[0].command", _container(command="train")),
    "no image": (f"{POD}.containers[0].image", _container(image="")),
    "no containers": (f"{POD}.containers", _pod(containers=[])),
    "no restart policy": (f"{POD}.restartPolicy", _pod(restartPolicy=None)),
    "no name": ("metadata.name", _named()),
    "an underscore in the name": ("metadata.name", _named(name="lr_1")),
    "a long name": ("metadata.name", _named(name="x" * 64)),
    "an address as a label": ("metadata.labels[user]", _named(name="j", labels={"user": "ana@example.org"})),
    "an underscore in the prefix": ("metadata.generateName", _named(generateName="lr_1-")),
    "a space in a label's key": ("metadata.labels[my key]", _named(name="j", labels={"my key": "a"})),
    "a space in a node selector": (f"{POD}.nodeSelector[gpu]", _pod(nodeSelector={"gpu": "NVIDIA A100"})),
    "an underscore in a container": (f"{POD}.containers[0].name", _container(name="my_train")),
    "two containers of one name": (f"{POD}.containers[1].name", _pod(containers=[m.container()] * 2)),
    "a variable without a name": (f"{POD}.containers[0].env[0].name", _container(env=[{"value": "3"}])),
    "a mount without its volume": (
        f"{POD}.containers[0].volumeMounts[0].name",
        _container(volumeMounts=[{"name": "data", "mountPath": "/data"}]),
    ),
    "a policy in lower case": (f"{POD}.containers[0].imagePullPolicy", _container(imagePullPolicy="always")),
    "Exists with a value": (
        f"{POD}.tolerations[0].value",
        _pod(tolerations=[{"key": "a", "operator": "Exists", "value": "b"}]),
    ),
    "indexes without a count": ("spec.completions", _job(completionMode="Indexed", completions=None)),
    "fewer than no retries": ("spec.backoffLimit", _job(backoffLimit=-1)),
    "a Deployment without a selector": ("spec.selector", _deployment(selector=None)),
    "a selector of other pods": ("spec.selector", _deployment(selector={"matchLabels": {"app": "other"}})),
}
ACCEPTED = {
    "numbers as quantities": _container(resources={"limits": {"cpu": 0.5, "memory": 1e9, m.GPU: 1}}),
    "a whole GPU in thousandths": _container(resources={"requests": {m.GPU: "1000m"}, "limits": {m.GPU: 1}}),
    "empty fields": _container(resources={"limits": None}, env=None),
    "a generated name": _named(generateName="run-"),
    "a port by name or number": _container(livenessProbe={"tcpSocket": {"port": 80}}),
    "a sized scratch volume": _pod(volumes=[{"name": "tmp", "emptyDir": {"sizeLimit": 1000000}}]),
    "a status from a cluster": _job() | {"status": {"succeeded": 1}},
    "a Deployment": _deployment(),
}
