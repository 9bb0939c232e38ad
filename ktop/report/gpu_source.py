"""Where GPU use comes from, or what would give it."""

from ktop.kube.gpu_metrics import GpuSource
from ktop.monitor.holdings import asks_for_accelerators
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.text import Span

_NAME_IT = "--gpu-metrics NAMESPACE/SERVICE:PORT, or a URL, names the Prometheus that has it."
_EXPORTERS = "NVIDIA's dcgm-exporter or AMD's device-metrics-exporter"


def gpu_source_in_words(picture: Picture, now: float) -> list[Span]:
    """As paragraphs. There are none for a cluster without accelerators."""
    source = picture.gpu_source
    where = _where(source)
    match source.phase:
        case "reading" if picture.origin.mode != "live":
            return [(f"It was recorded with the rest, from {where}.", ""), *_gaps(source)]
        case "reading":
            return [(f"It comes from {where}.", ""), *_gaps(source)]
        case "searching":
            return [("ktop is looking for it.", "dim")]
        case "stale":
            since = f"for {units.duration(now - source.since)} " if source.since else ""
            return [(f"Unknown: {where} has not been read {since}({source.reason}).", "warn")]
        case "failing":
            return [(f"Unknown: {where} cannot be read ({source.reason}). {_NAME_IT}", "warn")]
        case "forbidden":
            return [(f"Unknown: {_refusal(source)}", "warn")]
        case "not-found" if source.route:
            return [(f"Unknown: {where} has no metrics from {_EXPORTERS}. {_NAME_IT}", "warn")]
        case "not-found":
            return [(f"Unknown: ktop found nothing from {_EXPORTERS}. {_NAME_IT}", "warn")]
        case "no-accelerators" if asks_for_accelerators(picture.jobs.values()):
            return [("ktop looks for it once it sees a pod or a node that has GPUs.", "dim")]
        case "off" if asks_for_accelerators(picture.jobs.values()):
            is_live = picture.origin.mode == "live"
            text = "--gpu-metrics is off." if is_live else "this file has none. `ktop record` saves it with the rest."
            return [(f"Unknown: {text}", "dim")]
    return []


def _where(source: GpuSource) -> str:
    if source.route == "exporters":
        return f"the exporters' pods in {source.namespace}"
    if source.route == "service":
        return f"the service {source.namespace}/{source.name}"
    return source.name or "its source"


def _refusal(source: GpuSource) -> str:
    if source.needs:
        return f"reading {_where(source)} takes the right to get {source.needs} there."
    if source.route:
        return f"{source.name} refuses ktop. If it takes the cluster's token, --gpu-metrics-token sends that."
    return f"a Role in your own namespace reaches no metrics. {_NAME_IT}"


def _gaps(source: GpuSource) -> list[Span]:
    gaps: list[Span] = []
    if source.unread_exporters:
        gaps.append((f"The GPUs of {units.counted(source.unread_exporters, 'exporter')} are not read.", "warn"))
    if source.lacks_pod_labels:
        gaps.append(("Its metrics name no pods, so no job has figures: turn on the exporter's pod labels.", "warn"))
    return gaps
