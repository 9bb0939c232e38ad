"""What jobs and queues do with their GPUs, in cells and sentences."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ktop.kube.accelerators import count_accelerators
from ktop.kube.gpu_metrics import GpuDevice
from ktop.kube.quantity import ONE
from ktop.model.gpu_use import GpuTotals, GpuUse, gpu_totals, reserved_gpus
from ktop.model.job import Job
from ktop.model.queues import Meter, QueueKey
from ktop.monitor.advice import IdleHolder, idle_holders
from ktop.monitor.holdings import Charge, sole_charge
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.lens import Selection
from ktop.report.remembered import until_figures_change
from ktop.report.sheet import Scene
from ktop.report.text import Line, Span, cell


def percent(fraction: float | None) -> str:
    return "?" if fraction is None else f"{fraction:.0%}"


def gpus(count: float) -> str:
    return units.counted(round(count), "GPU")


def is_idle(device: GpuDevice) -> bool:
    return device.is_measured and device.idle_since is not None


def idle_age(idle: GpuUse | GpuDevice, now: float) -> str:
    """As in `14h`, or `14h+` where it may be longer."""
    return units.age(now - (idle.idle_since or now)) + ("+" if idle.idle_since_is_lower_bound else "")


def idle_duration(idle: GpuUse | GpuDevice, now: float) -> str:
    length = units.duration(now - (idle.idle_since or now))
    return f"at least {length}" if idle.idle_since_is_lower_bound else length


def busy_cell(picture: Picture, views: Iterable[JobView]) -> Line:
    """It is empty for jobs that hold no GPU."""
    totals = gpu_totals(picture.gpu_use, (view.job for view in views))
    if not totals.measured:
        return cell("?", "dim") if totals.reserved else []
    return cell(percent(totals.busy_fraction), "warn" if totals.idle else "")


def idle_note(picture: Picture, views: Iterable[JobView], now: float) -> Span | None:
    if not picture.gpu_use:
        return None
    uses = [holder.use for holder in idle_holders(picture, (view.job.uid for view in views))]
    if not uses:
        return None
    latest = max(uses, key=lambda use: use.idle_since or 0)
    return f"{sum(use.idle_gpus or 0 for use in uses)} GPU idle {idle_age(latest, now)}", "warn"


def job_use_in_words(picture: Picture, job: Job, now: float) -> Line:
    """It is empty for a job with no figures."""
    use = picture.gpu_use.get(job.uid)
    if not use:
        return []
    if not use.measured:
        is_shared = any(device.shared for devices in use.pods.values() for device in devices)
        return cell("It shares its GPU with other pods, so its own use is unknown.", "dim") if is_shared else []
    reserved = reserved_gpus(job, use)
    if use.measured < reserved:
        which = f"Measured, {use.measured} of its {gpus(reserved)}:"
    else:
        which = "Its GPU is" if use.measured == 1 else f"Its {gpus(use.measured)} are"
    memory = f", with {percent(use.memory)} of GPU memory in use" if use.memory is not None else ""
    line = cell(f"{which} {percent(use.busy)} busy{memory}.")
    if use.idle_gpus:
        line.append((f" {_which_are_idle(use)} been idle for {idle_duration(use, now)}.", "warn"))
    return line


def _which_are_idle(use: GpuUse) -> str:
    if use.idle_gpus == use.measured:
        return "It has" if use.measured == 1 else "They have"
    idle = {pod: found for pod, devices in use.pods.items() if (found := list(filter(is_idle, devices)))}
    verb = "has" if use.idle_gpus == 1 else "have"
    if len(idle) > 1:
        return f"{use.idle_gpus} of them, in {len(idle)} pods, have"
    [(pod, devices)] = idle.items()
    subject = f"GPU {devices[0].name}" if len(devices) == 1 else gpus(len(devices))
    return f"{subject} of pod {pod} {verb}"


def totals_in_words(picture: Picture, views: Iterable[JobView]) -> Line:
    """It is empty if none of these jobs has figures."""
    if not picture.gpu_use:
        return []  # Most clusters have none, and this spares a pass over every pod.
    totals = gpu_totals(picture.gpu_use, (view.job for view in views))
    if not totals.measured:
        return []
    of_all = f" of {round(totals.reserved):,}" if totals.measured < totals.reserved else ""
    line: Line = [
        ("GPUs: ", "dim"),
        (f"{totals.measured:,}{of_all} measured, {percent(totals.busy_fraction)} busy", ""),
    ]
    if totals.idle:
        line += [(", ", ""), (f"{totals.idle:,} idle", "warn")]
    return line


def holder_name(job: Job) -> str:
    return f"{job.user}'s {job.name}" if job.user else f"{job.namespace}/{job.name}"


def waiting_for_idle_gpus(waiter: Job, holders: Sequence[IdleHolder], now: float) -> str:
    """`holders` are those whose idle GPUs the waiter could use, the most first."""
    if not holders:
        return ""
    (view, use), *others = holders
    awaited = count_accelerators(waiter.requests) - reserved_gpus(waiter, None)
    reserved = round(reserved_gpus(view.job, use))
    count = f"{use.idle_gpus} of its {reserved}" if (use.idle_gpus or 0) < reserved else str(use.idle_gpus)
    sentences = [
        f"You wait for {gpus(awaited) if awaited >= 1 else 'GPUs'}.",
        f"{holder_name(view.job)} has held {count} at 0% for {idle_duration(use, now)}.",
    ]
    if others:
        idle = sum(holder.use.idle_gpus or 0 for holder in others)
        verb = "holds" if len(others) == 1 else "hold"
        sentences.append(f"{units.counted(len(others), 'other job')} {verb} {idle:,} more at 0%.")
    return units.sentences(*sentences)


_UsesByCharge = dict[Charge, list[GpuUse]]


@until_figures_change
def _uses_by_queue(picture: Picture, selection: Selection) -> dict[QueueKey | None, _UsesByCharge]:
    """None stands for the whole cluster."""
    # A job that runs nothing already has a mark of its own in the bar.
    views = (view for uid in picture.gpu_use if (view := picture.jobs.get(uid)) and not view.idle)
    charges = {view.job.uid: charge for view in views if (charge := sole_charge(view.job))}

    def by_charge(uids: Iterable[str]) -> _UsesByCharge:
        uses = defaultdict(list)
        for uid in uids:
            if uid in charges:
                uses[charges[uid]].append(picture.gpu_use[uid])
        return uses

    return {None: by_charge(charges)} | {key: by_charge(queue.jobs.uids) for key, queue in picture.queues.items()}


def flavors_with_idle_gpus(scene: Scene) -> frozenset[str | None]:
    """It has None as well, if any GPU is idle."""
    if not scene.picture.gpu_use:
        return frozenset()
    everywhere = _uses_by_queue(scene.picture, scene.selection)[None]
    flavors = {charge.flavor for charge, uses in everywhere.items() if any(use.idle_gpus for use in uses)}
    return frozenset({*flavors, None} if flavors else ())


def measured_under(scene: Scene, key: QueueKey | None, meter: Meter) -> GpuTotals | None:
    """The figures of those jobs of a queue, or of all, that this meter counts, if they have any."""
    if not scene.picture.gpu_use:
        return None
    resource = meter.resource.removeprefix("requests.")
    uses = [
        use
        for charge, of_charge in _uses_by_queue(scene.picture, scene.selection).get(key, {}).items()
        if charge.resource == resource and meter.flavor in (None, charge.flavor)
        for use in of_charge
    ]
    if not any(use.measured for use in uses):
        return None
    return GpuTotals(
        reserved=(meter.used or 0) / ONE,
        measured=sum(use.measured for use in uses),
        busy=sum((use.busy or 0) * use.measured for use in uses),
        idle=sum(use.idle_gpus or 0 for use in uses),
    )
