"""A pod: its containers, and why it waits or ended."""

from collections.abc import Iterable, Sequence

from ktop.kube.event import Event
from ktop.kube.pod import ContainerRun, Pod
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.mishaps import trouble_in_words
from ktop.report.real_use import real_use, reserved_and_used
from ktop.report.sheet import Link, Page, Scene, Sheet
from ktop.report.text import Column, Line, Span, joined, shortened, table_row

_EVENTS_SHOWN = 10


def find_pod(picture: Picture, job_uid: str, pod_uid: str) -> Pod | None:
    view = picture.jobs.get(job_uid)
    return next((pod for pod in view.job.members.pods if pod.meta.uid == pod_uid), None) if view else None


def _status(pod: Pod) -> Span:
    if pod.trouble:
        return pod.trouble, "bad"
    if pod.meta.deleting or pod.gates:
        return "Terminating" if pod.meta.deleting else "Gated", "dim"
    return pod.phase, "good" if pod.phase == "Running" else "dim" if pod.phase == "Succeeded" else ""


def pod_columns(pods: Sequence[Pod], width: int) -> list[Column]:
    name = min(max(4, *(len(pod.meta.name) for pod in pods)), max(12, width - 50))
    status = min(18, max(6, *(len(_status(pod)[0]) for pod in pods)))
    return [
        Column("NAME", name),
        Column("STATUS", status),
        Column("RESTARTS", 8, True),
        Column("AGE", 4, True),
        Column("NODE", 0),
    ]


def pod_row(scene: Scene, columns: Sequence[Column], pod: Pod) -> Line:
    restarts = sum(container.restarts for container in pod.containers)
    use = real_use(scene.picture, [pod])
    return table_row(
        columns,
        [
            [(shortened(pod.meta.name, columns[0].width), "")],
            [_status(pod)],
            [(str(restarts), "warn" if restarts else "dim")],
            [(units.age(scene.now - pod.meta.created), "dim")],
            [(pod.node, "dim"), (f"  using {units.amounts(use)}" if use else "", "dim")],
        ],
    )


def add_events(page: Page, events: Iterable[Event], now: float) -> None:
    latest = {(event.reason, event.text): event for event in sorted(events, key=lambda event: event.time)}
    if latest:
        page.heading("Events")
    for event in sorted(latest.values(), key=lambda event: -event.time)[:_EVENTS_SHOWN]:
        times = f" ×{event.count}" if event.count > 1 else ""
        age = f"{units.age(now - event.time):>4}  "
        page.paragraph(
            [(age, "dim"), (f"{event.reason}{times}  ", "warn" if event.warning else ""), (event.text[:1000], "dim")],
            indent=6,
        )


def _state(run: ContainerRun | None) -> Line:
    if not run:
        return [("not started", "dim")]
    failed = bool(run.exit_code) or (
        run.state == "waiting" and run.reason not in ("", "ContainerCreating", "PodInitializing")
    )
    text = (run.reason or run.state) + (f" (exit {run.exit_code})" if run.exit_code else "")
    return [
        (text, "bad" if failed else "good" if run.state == "running" else "dim"),
        (f", last {run.previous_reason}" if run.previous_reason else "", "warn"),
    ]


def pod_page(scene: Scene, uids: tuple[str, str]) -> Sheet | None:
    if not (pod := find_pod(scene.picture, *uids)):
        return None
    page, now = Page(scene.width), scene.now
    page.paragraph(
        joined(
            [
                (f"Pod {pod.meta.namespace}/{pod.meta.name}", "strong"),
                _status(pod),
                (f"{units.age(now - pod.meta.created)} old", ""),
            ],
            " · ",
        )
    )
    page.say(f"It {'is not working' if pod.live else 'ended'}: {trouble_in_words(pod.trouble)}." if pod.trouble else "")
    if pod.unschedulable and not pod.node:
        is_unbound = "unbound" in pod.unschedulable.text or "persistentvolumeclaim" in pod.unschedulable.text
        page.say("It waits for a volume: its claim is not bound to any storage." if is_unbound else "")
        page.say(f"The scheduler, {units.age(now - pod.unschedulable.time)} ago: {pod.unschedulable.text}", "dim")
    page.say(f"{pod.disruption.author}: {pod.disruption.text}" if pod.disruption else "", "dim")
    page.say(f"Held back by the scheduling gate {', '.join(pod.gates)}." if pod.gates else "")
    page.say(reserved_and_used(scene.picture, [pod]))
    page.heading("Containers")
    runs, containers = {run.name: run for run in pod.containers}, pod.shape.containers
    rows: list[list[Line]] = [
        [
            [(c.name, ""), (" sidecar" if c.sidecar else " init" if c.init else "", "dim")],
            _state(runs.get(c.name)),
            [(str(runs[c.name].restarts if c.name in runs else 0), "")],
            [
                (units.amounts(c.requests) or "no requests", ""),
                (f" (limit {units.amounts(c.limits)})" if c.limits else "", "dim"),
            ],
        ]
        for c in containers
    ]
    page.table(["NAME", "STATE", ">RESTARTS", "ASKS"], rows, (Link("logs", (*uids, c.name)) for c in containers))
    if pod.node:
        page.heading("Node")
        page.row([(pod.node, "")], Link("node", pod.node))
    events = scene.picture.jobs[uids[0]].job.members.events
    add_events(page, (event for event in events if event.meta.owner and event.meta.owner.uid == pod.meta.uid), now)
    return page.sheet(pod.meta.name, Link("logs", (*uids, main_container(pod))))


def main_container(pod: Pod) -> str:
    """The one whose log is most likely wanted."""
    failing = (run.name for run in pod.containers if run.exit_code or run.restarts)
    return next(failing, None) or next((c.name for c in pod.shape.containers if not c.init), "")
