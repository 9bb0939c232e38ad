"""The API server's reasons to refuse a job's manifest, as far as they can be known without asking it."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec.inspect

from ktop.kube.kind import Kind
from ktop.kube.owners.builtin import JobTemplate
from ktop.kube.pod_spec import PodSpec, Template
from ktop.kube.quantity import ONE, is_extended, parse_quantity
from ktop.kube.selectors import LabelSelector, matches_all
from ktop.sources.manifests.schema import Fault, schema_faults

Json = dict[str, Any]
_BUILT_IN_GROUPS = ("", "apps", "batch")
_EMBEDDED_MODELS = {Template: "V1PodTemplateSpec", JobTemplate: "V1JobTemplateSpec"}
_NODE_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_DNS_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
# A Job's name becomes a label, and a CronJob's Jobs get 11 more characters.
_LONGEST_NAME = {"jobs.batch": 63, "cronjobs.batch": 52}
_CONTAINER_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_LABEL_KEY = re.compile(rf"({_DNS_NAME.pattern}/)?[A-Za-z0-9]([-\w.]{{0,61}}[A-Za-z0-9])?", re.ASCII)
# They belong to a job's size, and are often indented one level too little, into a part of a custom kind.
_ONLY_IN_A_POD = {"containers", "resources", "nodeSelector", "tolerations", "affinity", "parallelism", "completions"}
_MISPLACED = {
    re.compile(r"spec\.(\w+ReplicaSpecs|replicatedJobs|tasks)\[[^]]*]"): _ONLY_IN_A_POD,
    re.compile(r"spec"): {"headGroupSpec", "workerGroupSpecs"},
}


def manifest_faults(kind: Kind[Any], manifest: Json, allow_unknown_fields: bool) -> list[Fault]:
    """Values are looked at only once every field has the right type."""
    parts = list(_parts(manifest, msgspec.inspect.type_info(kind.wire), ""))
    is_built_in = kind.group in _BUILT_IN_GROUPS
    if is_built_in:
        faults = list(schema_faults(manifest, f"V1{kind.name}"))
    else:
        # An operator's own fields are not in Kubernetes' models, but the templates that it embeds are.
        faults = list(schema_faults(manifest.get("metadata"), "V1ObjectMeta", "metadata"))
        for path, value, wire in parts:
            if wire in _EMBEDDED_MODELS:
                faults += schema_faults(value, _EMBEDDED_MODELS[wire], path)
        named = {fault.field for fault in faults}
        faults += (fault for part in parts for fault in _custom_faults(*part) if fault.field not in named)
    faults = [fault for fault in dict.fromkeys(faults) if not (allow_unknown_fields and fault.is_unknown_field)]
    if faults:
        return faults

    faults += _metadata_faults(kind, manifest.get("metadata") or {})
    for path, value, wire in parts:
        if wire is int and _is_negative_count(path, value):
            faults.append(Fault(path, f"must be 0 or more, not {value}"))
        elif wire is PodSpec:
            faults += _pod_faults(path, value)
    if is_built_in:
        faults += _built_in_faults(kind, manifest)
    elif kind.key == "jobs.batch.volcano.sh":
        faults += _gang_faults(manifest.get("spec") or {})
    return faults


def faults_added(kind: Kind[Any], old: Json, new: Json) -> list[Fault]:
    """For a change to an object of which only some fields were kept, so that it has faults to begin with."""

    def faults_of(document: Json) -> list[Fault]:
        if kind.role == "part":
            return manifest_faults(kind, document, allow_unknown_fields=True)
        if kind.group in _BUILT_IN_GROUPS:
            faults = [fault for fault in schema_faults(document, f"V1{kind.name}") if not fault.is_unknown_field]
            return faults or list(_negative_quotas(document.get("spec") or {}))
        return []

    def wherever_in_a_list(fault: Fault) -> tuple[str, str]:
        return re.sub(r"\[\d+]", "", fault.field), fault.problem

    known = set(map(wherever_in_a_list, faults_of(old)))
    return [fault for fault in faults_of(new) if wherever_in_a_list(fault) not in known]


def _negative_quotas(spec: Json) -> Iterator[Fault]:
    for resource, amount in (spec.get("hard") or {}).items():
        if str(amount).startswith("-"):
            yield Fault(f"spec.hard[{resource}]", f"must be 0 or more, not {amount}")


def _custom_faults(path: str, value: Any, wire: type) -> Iterator[Fault]:
    """Not all fields of a custom kind are known, so only what is plainly meant for one that ktop reads is refused."""
    if wire is int:
        if isinstance(value, str):
            yield Fault(path, "must be a whole number")
        return
    read = {field.encode_name for field in msgspec.structs.fields(wire)}
    left_out = {_roughly(name): name for name in read - value.keys()}
    misplaced = {name for place, names in _MISPLACED.items() if place.fullmatch(path) for name in names}
    for name in sorted(value.keys() - read):
        here = f"{path}.{name}".lstrip(".")
        if meant := left_out.get(_roughly(name)):
            yield Fault(here, f"is not a field here; did you mean {meant}?", is_unknown_field=True)
        elif name in misplaced:
            yield Fault(here, "is not a field here; check its indentation", is_unknown_field=True)


def _roughly(name: str) -> str:
    return re.sub(r"[-_]|s$", "", name.lower())


def _gang_faults(spec: Json) -> Iterator[Fault]:
    """Volcano's webhook refuses a gang that is larger than its job."""
    match spec:
        case {"minAvailable": int(least), "tasks": list(tasks)}:
            counts = [task.get("replicas") for task in tasks if isinstance(task, dict)]
            if least > (total := sum(count for count in counts if isinstance(count, int | float))):
                yield Fault("spec.minAvailable", f"may be at most the {total} replicas of its tasks")


def _parts(value: Any, described: msgspec.inspect.Type, path: str) -> Iterator[tuple[str, Any, type]]:
    """Each struct and integer that ktop reads from the manifest, with its place and the type that it is read as."""
    if isinstance(described, msgspec.inspect.UnionType):
        if isinstance(value, str) and any(isinstance(each, msgspec.inspect.StrType) for each in described.types):
            return
        for alternative in described.types:
            yield from _parts(value, alternative, path)
    elif isinstance(described, msgspec.inspect.IntType) and isinstance(value, int | float | str):
        yield path, value, int
    elif isinstance(described, msgspec.inspect.VarTupleType) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _parts(item, described.item_type, f"{path}[{index}]")
    elif isinstance(described, msgspec.inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            yield from _parts(item, described.value_type, f"{path}[{key}]")
    elif isinstance(described, msgspec.inspect.StructType) and isinstance(value, dict):
        yield path, value, described.cls
        for field in described.fields:
            if field.encode_name != "status":
                yield from _parts(value.get(field.encode_name), field.type, f"{path}.{field.encode_name}".lstrip("."))


def _is_negative_count(path: str, value: float | str) -> bool:
    """Of the integers that ktop reads, only a priority and a quantity, which has its own check, may be negative."""
    return not isinstance(value, str) and value < 0 and not path.endswith((".priority", "]"))


def _metadata_faults(kind: Kind[Any], metadata: Json) -> Iterator[Fault]:
    name, prefix, longest = metadata.get("name"), metadata.get("generateName"), _LONGEST_NAME.get(kind.key, 253)
    if prefix and not _DNS_NAME.fullmatch(f"{prefix}x"):
        yield Fault("metadata.generateName", "may have only lowercase letters, digits, '-' and '.'")
    if not name and not prefix:
        yield Fault("metadata.name", "is required")
    elif name and len(name) > longest:
        yield Fault("metadata.name", f"may have at most {longest} characters")
    elif name and not _DNS_NAME.fullmatch(name):
        yield Fault("metadata.name", "may have only lowercase letters, digits, '-' and '.'")
    yield from _label_faults("metadata.labels", metadata.get("labels"))


def _label_faults(path: str, labels: Json | None) -> Iterator[Fault]:
    for key, value in (labels or {}).items():
        if not (_LABEL_KEY.fullmatch(key) and _LABEL_VALUE.fullmatch(value or "")):
            yield Fault(f"{path}[{key}]", "may have only 63 letters, digits, '-', '_' and '.'")


def _containers(path: str, pod_spec: Json) -> Iterator[tuple[str, Json]]:
    for field in ("initContainers", "containers"):
        for index, container in enumerate(pod_spec.get(field) or ()):
            yield f"{path}.{field}[{index}]", container or {}


def _pod_faults(path: str, pod_spec: Json) -> Iterator[Fault]:
    yield from _label_faults(f"{path}.nodeSelector", pod_spec.get("nodeSelector"))
    names = set()
    for place, container in _containers(path, pod_spec):
        if name := container.get("name"):
            if not _CONTAINER_NAME.fullmatch(name):
                yield Fault(f"{place}.name", "may have only 63 lowercase letters, digits and '-'")
            elif name in names:
                yield Fault(f"{place}.name", "is also that of another container")
            names.add(name)
        yield from _resource_faults(f"{place}.resources", container.get("resources") or {})


def _resource_faults(path: str, resources: Json) -> Iterator[Fault]:
    amounts: dict[str, dict[str, int]] = {"requests": {}, "limits": {}}
    for side, parsed in amounts.items():
        written = resources.get(side) or {}
        if not isinstance(written, dict):
            yield Fault(f"{path}.{side}", "must be a map of resources")
            continue
        for resource, quantity in written.items():
            try:
                parsed[resource] = _valid_amount(resource, quantity)
            except ValueError as error:
                yield Fault(f"{path}.{side}[{resource}]", str(error))
    for resource, request in amounts["requests"].items():
        cannot_be_overcommitted = is_extended(resource) or resource.startswith("hugepages-")
        if cannot_be_overcommitted and amounts["limits"].get(resource) != request:
            yield Fault(f"{path}.limits[{resource}]", "must be set, and equal to the request")


def _valid_amount(resource: str, quantity: Any) -> int:
    if "/" not in resource and resource not in _NODE_RESOURCES and not resource.startswith("hugepages-"):
        raise ValueError("is not a resource; a device is named with its vendor, as in nvidia.com/gpu")
    try:
        amount = parse_quantity(str(quantity or 0))
    except ValueError as error:
        raise ValueError(f"is invalid: {error}") from None
    if amount < 0:
        raise ValueError(f"must be 0 or more, not {quantity}")
    if is_extended(resource) and amount % ONE:
        raise ValueError(f"must be a whole number, not {quantity}")
    return amount


def _built_in_faults(kind: Kind[Any], manifest: Json) -> Iterator[Fault]:
    served = f"{kind.group}/v1".lstrip("/")
    if manifest.get("apiVersion", served) != served:
        yield Fault("apiVersion", f"must be {served}")
    steps = {"Pod": (), "CronJob": ("spec", "jobTemplate", "spec", "template")}.get(kind.name, ("spec", "template"))
    template = manifest
    for step in steps:
        template = template.get(step) or {}
    path, pod_spec = ".".join([*steps, "spec"]), template.get("spec") or {}
    if not pod_spec.get("containers"):
        yield Fault(f"{path}.containers", "is required")
        return
    for place, container in _containers(path, pod_spec):
        yield from (Fault(f"{place}.{field}", "is required") for field in ("name", "image") if not container.get(field))
    # A StatefulSet adds volumes for its claim templates.
    if kind.name != "StatefulSet":
        yield from _mount_faults(path, pod_spec)
    if steps:
        yield from _label_faults(f"{'.'.join(steps)}.metadata.labels", (template.get("metadata") or {}).get("labels"))
    allowed = {"batch": ("Never", "OnFailure"), "apps": ("Always",)}.get(kind.group, ("Always", "Never", "OnFailure"))
    if (pod_spec.get("restartPolicy") or "Always") not in allowed:
        yield Fault(f"{path}.restartPolicy", f"must be {' or '.join(allowed)}")
    if kind.group == "apps":
        yield from _selector_faults(manifest["spec"].get("selector") or {}, template.get("metadata") or {})


def _mount_faults(path: str, pod_spec: Json) -> Iterator[Fault]:
    volumes = {volume["name"] for volume in pod_spec.get("volumes") or () if volume}
    for place, container in _containers(path, pod_spec):
        for index, mount in enumerate(container.get("volumeMounts") or ()):
            if mount and mount["name"] not in volumes:
                yield Fault(f"{place}.volumeMounts[{index}].name", f"is not in {path}.volumes")


def _selector_faults(selector: Json, template_metadata: Json) -> Iterator[Fault]:
    given = {field: value for field, value in selector.items() if value}
    try:
        requirements = msgspec.convert(given, LabelSelector).requirements
    except msgspec.ValidationError:
        return  # it has a null inside, which only the server can judge
    if not requirements:
        yield Fault("spec.selector", "is required")
    elif not matches_all(requirements, template_metadata.get("labels") or {}):
        yield Fault("spec.selector", "does not match the labels of the template")
