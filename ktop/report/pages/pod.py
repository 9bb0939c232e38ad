"""A pod: its containers, and why it waits or ended."""

from collections.abc import Iterable, Sequence

from ktop.kube.event import Event
from ktop.kube.pod import ContainerRun, Pod
from ktop.kube.shape import Container
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.mishaps import trouble_in_words
from ktop.report.pages.gpus import add_gpus_of_pod
from ktop.report.real_use import real_use, reserved_and_used
from ktop.report.sheet import Link, Page, Scene, Sheet
from ktop.report.text import Column, Line, Role, Span, cell, joined, shortened, table_row

_EVENTS_SHOWN = 10
_LONGEST_EVENT = 1000
_PHASE_ROLES: dict[str, Role] = {"Running": "good", "Succeeded": "dim"}
_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing")
_SIGNS_OF_AN_UNBOUND_CLAIM = ("unbound", "persistentvolumeclaim")


def find_pod(picture: Picture, job_uid: str, pod_uid: str) -> Pod | None:
    view = picture.jobs.get(job_uid)
    if not view:
        return None
    return next((pod for pod in view.job.members.pods if pod.meta.uid == pod_uid), None)


def most_telling_first(pod: Pod) -> tuple[bool, bool, str]:
    """A sort key that puts pods in trouble first, and those that have ended last."""
    return not pod.trouble, not pod.live, pod.meta.name


def main_container(pod: Pod) -> str:
    """The one whose log is most likely wanted."""
    for run in pod.containers:
        if run.exit_code or run.restarts:
            return run.name
    return next((container.name for container in pod.shape.containers if not container.init), "")


def _status(pod: Pod) -> Span:
    if pod.trouble:
        return pod.trouble, "bad"
    if pod.meta.deleting:
        return "Terminating", "dim"
    if pod.gates:
        return "Gated", "dim"
    return pod.phase, _PHASE_ROLES.get(pod.phase, "")


def pod_columns(pods: Sequence[Pod], width: int) -> list[Column]:
    longest_name = max(len("NAME"), *(len(pod.meta.name) for pod in pods))
    longest_status = max(len("STATUS"), *(len(text) for text, _ in map(_status, pods)))
    return [
        Column("NAME", min(longest_name, max(12, width - 50))),
        Column("STATUS", min(longest_status, 18)),
        Column("RESTARTS", 8, right=True),
        Column("AGE", 4, right=True),
        Column("NODE", 0),
    ]


def pod_row(scene: Scene, columns: Sequence[Column], pod: Pod) -> Line:
    restarts = sum(container.restarts for container in pod.containers)
    where = cell(pod.node, "dim")
    if used := real_use(scene.picture, [pod]):
        where.append((f"  using {units.amounts(used)}", "dim"))
    cells = [
        cell(shortened(pod.meta.name, columns[0].width)),
        [_status(pod)],
        cell(str(restarts), "warn" if restarts else "dim"),
        cell(units.age(scene.now - pod.meta.created), "dim"),
        where,
    ]
    return table_row(columns, cells)


def add_events(page: Page, events: Iterable[Event], now: float) -> None:
    """The newest comes first. Of events that say the same, as those of a job's pods do, only the latest is shown."""
    latest = {(event.reason, event.text): event for event in sorted(events, key=lambda event: event.time)}
    if latest:
        page.heading("Events")
    for event in sorted(latest.values(), key=lambda event: -event.time)[:_EVENTS_SHOWN]:
        line: Line = [
            (f"{units.age(now - event.time):>4}  ", "dim"),
            (f"{units.repeated(event.reason, event.count)}  ", "warn" if event.warning else ""),
            (event.text[:_LONGEST_EVENT], "dim"),
        ]
        page.paragraph(line, indent=6)


def pod_page(scene: Scene, uids: tuple[str, str]) -> Sheet | None:
    job_uid, pod_uid = uids
    pod = find_pod(scene.picture, job_uid, pod_uid)
    if not pod:
        return None
    page = Page(scene.width)
    title = f"Pod {pod.meta.namespace}/{pod.meta.name}"
    age = f"{units.age(scene.now - pod.meta.created)} old"
    page.paragraph(joined([(title, "strong"), _status(pod), (age, "")], " · "))
    _add_obstacles(page, pod, scene.now)
    page.say(reserved_and_used(scene.picture, [pod]))
    _add_containers(page, pod, job_uid)
    add_gpus_of_pod(page, scene, job_uid, pod)
    if pod.node:
        page.heading("Node")
        page.row(cell(pod.node), Link("node", pod.node))
    events = scene.picture.jobs[job_uid].job.members.events
    add_events(page, [event for event in events if event.meta.owner and event.meta.owner.uid == pod_uid], scene.now)
    return page.sheet(pod.meta.name, start=Link("logs", (job_uid, pod_uid, main_container(pod))))


def _add_obstacles(page: Page, pod: Pod, now: float) -> None:
    if pod.trouble:
        state = "is not working" if pod.live else "ended"
        page.say(f"It {state}: {trouble_in_words(pod.trouble)}.")
    refusal = pod.unschedulable
    if refusal and not pod.node:
        if any(sign in refusal.text for sign in _SIGNS_OF_AN_UNBOUND_CLAIM):
            page.say("It waits for a volume: its claim is not bound to any storage.")
        page.say(f"The scheduler, {units.age(now - refusal.time)} ago: {refusal.text}", "dim")
    if pod.disruption:
        page.say(f"{pod.disruption.author}: {pod.disruption.text}", "dim")
    if pod.gates:
        page.say(f"Held back by the scheduling gate {', '.join(pod.gates)}.")


def _add_containers(page: Page, pod: Pod, job_uid: str) -> None:
    runs = {run.name: run for run in pod.containers}
    containers = pod.shape.containers
    rows = [_container_row(container, runs.get(container.name)) for container in containers]
    links = [Link("logs", (job_uid, pod.meta.uid, container.name)) for container in containers]
    page.heading("Containers")
    page.table(["NAME", "STATE", ">RESTARTS", "ASKS"], rows, links)


def _container_row(container: Container, run: ContainerRun | None) -> list[Line]:
    name = cell(container.name)
    if container.sidecar:
        name.append((" sidecar", "dim"))
    elif container.init:
        name.append((" init", "dim"))
    asks = cell(units.amounts(container.requests) or "no requests")
    if container.limits:
        asks.append((f" (limit {units.amounts(container.limits)})", "dim"))
    if not run:
        return [name, cell("not started", "dim"), cell("0"), asks]
    return [name, _container_state(run), cell(str(run.restarts)), asks]


def _container_state(run: ContainerRun) -> Line:
    text = run.reason or run.state
    if run.exit_code:
        line = cell(f"{text} (exit {run.exit_code})", "bad")
    elif run.state == "waiting" and run.reason not in _ORDINARY_WAITS:
        line = cell(text, "bad")
    else:
        line = cell(text, "good" if run.state == "running" else "dim")
    if run.previous_reason:
        line.append((f", last {run.previous_reason}", "warn"))
    return line
