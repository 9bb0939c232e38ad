"""A job's GPUs by pod, and a pod's by device, so that one that does nothing stands out."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from ktop.kube.gpu_metrics import GpuDevice
from ktop.kube.pod import Pod
from ktop.model.job import Job
from ktop.report import charts, units
from ktop.report.gpu_use import gpus, idle_age, is_idle, percent
from ktop.report.sheet import Link, Page, Scene
from ktop.report.text import Line, Span, aligned, cell, joined

_MOST_PODS = 8
_FIGURE_WIDTH = 5
_NOTE_WIDTH = 19
_SHORTEST_NAME = 10
_BAR_WIDTH = 10


def add_gpus_by_pod(page: Page, scene: Scene, job: Job) -> Link | None:
    """The least busy pods come first. Returns the row of one that has idle GPUs, if any has."""
    use = scene.picture.gpu_use.get(job.uid)
    if not use or sum(map(len, use.pods.values())) < 2:
        return None  # Of a single GPU, a sentence has said it all.
    pods = [pod for pod in job.members.pods if pod.meta.name in use.pods]
    pods.sort(key=lambda pod: (_least_busy(use.pods[pod.meta.name]), pod.meta.name))
    shown = {pod.meta.name: use.pods[pod.meta.name] for pod in pods[:_MOST_PODS]}
    # The table of pods has rows that lead to the same pages.
    links = [Link("pod", (job.uid, pod.meta.uid), serial=1) for pod in pods[:_MOST_PODS]]
    if not links:
        return None
    header, *lines = _table(shown, page.width, scene.now)
    page.heading("GPUs")
    page.row(header)
    for line, link in zip(lines, links, strict=True):
        page.row(line, link)
    if rest := pods[_MOST_PODS:]:
        page.say(f"and {units.counted(len(rest), 'more pod')}, none of them less busy", "dim")
    return links[0] if use.idle_gpus else None


def _table(pods: Mapping[str, Sequence[GpuDevice]], width: int, now: float) -> list[Line]:
    """Where it is too wide, memory is given for each pod and not each device, and then names lose their start."""
    figures_width = _FIGURE_WIDTH * max(map(len, pods.values()))
    room = width - figures_width - _NOTE_WIDTH
    has_memory_by_device = max(map(len, pods)) + figures_width <= room
    name_width = max(_SHORTEST_NAME, room - _FIGURE_WIDTH)
    rows = []
    for name, devices in pods.items():
        busy = _in_a_row([_busy(device) for device in devices])
        by_device = _in_a_row([(_memory(device), "") for device in devices])
        memory = by_device if has_memory_by_device else _mean_memory(devices)
        end_of_name = name if len(name) <= name_width else f"…{name[1 - name_width :]}"
        rows.append([cell(end_of_name), busy, memory, _pod_note(devices, now)])
    return aligned(["POD", "BUSY", "MEMORY" if has_memory_by_device else " MEM", ""], rows, widest=width)


def _least_busy(devices: Sequence[GpuDevice]) -> tuple[bool, float]:
    figures = [device.busy or 0 for device in devices if device.is_measured]
    return not any(map(is_idle, devices)), min(figures, default=2)


def _busy(device: GpuDevice) -> Span:
    if not device.is_measured:
        return "?", "dim"
    return percent(device.busy), "warn" if is_idle(device) else ""


def _memory(device: GpuDevice) -> str:
    return percent(None if device.shared else device.memory)


def _in_a_row(figures: Sequence[Span]) -> Line:
    return joined(((text.rjust(_FIGURE_WIDTH - 1), role) for text, role in figures), " ")


def _mean_memory(devices: Sequence[GpuDevice]) -> Line:
    known = [device.memory for device in devices if device.memory is not None and not device.shared]
    return _in_a_row([(percent(fmean(known) if known else None), "")])


def _pod_note(devices: Sequence[GpuDevice], now: float) -> Line:
    if idle := list(filter(is_idle, devices)):
        which = f"GPU {idle[0].name}" if len(idle) == 1 else gpus(len(idle))
        latest = max(idle, key=lambda device: device.idle_since or 0)
        return cell(f"{which} idle {idle_age(latest, now)}", "warn")
    return cell("shared", "dim") if any(device.shared for device in devices) else []


def add_gpus_of_pod(page: Page, scene: Scene, job_uid: str, pod: Pod) -> None:
    use = scene.picture.gpu_use.get(job_uid)
    if devices := use.pods.get(pod.meta.name) if use else None:
        page.heading("GPUs")
        page.table(["GPU", "BUSY", "MEMORY", ""], [_device_row(device, scene.now) for device in devices])


def _device_row(device: GpuDevice, now: float) -> list[Line]:
    name: Line = [(device.name, ""), (f" {device.model}" if device.model else "", "dim")]
    note: Line = []
    if device.shared:
        note = cell("shared: this is the whole card's use", "dim")
    elif is_idle(device):
        note = cell(f"idle {idle_age(device, now)}", "warn")
    return [name, _gauge(device.busy), _gauge(device.memory), note]


def _gauge(fraction: float | None) -> Line:
    return [*charts.fraction_bar(fraction, _BAR_WIDTH), (percent(fraction).rjust(_FIGURE_WIDTH), "")]
