"""GPU use as a recording holds it, for a `World` or a tape."""

_API_VERSION = "ktop.internal/v1"


def gpu_source(phase="reading", **status):
    """A picture has figures only while there is one of these in the phase `reading`."""
    status = {"phase": phase, "route": "service", "namespace": "monitoring", "name": "prometheus:9090", **status}
    return {"apiVersion": _API_VERSION, "kind": "GpuSource", "metadata": {"name": "source"}, "status": status}


def pod_gpus(pod, *devices):
    """Each device is how busy it is, or its fields, such as {"busy": 0, "memory": 0.4, "idleSince": START}."""
    metadata = {field: pod["metadata"][field] for field in ("namespace", "name", "uid")}
    written = [device if isinstance(device, dict) else {"busy": device} for device in devices]
    named = [{"name": str(number), **device} for number, device in enumerate(written)]
    return {"apiVersion": _API_VERSION, "kind": "PodGpus", "metadata": metadata, "devices": named}
