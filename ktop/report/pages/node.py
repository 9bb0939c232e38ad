"""One node: what is requested of it, and by which jobs."""

from ktop.kube.quantity import Amounts, total
from ktop.model.queues import NodeRoom
from ktop.monitor.picture import Picture
from ktop.report import charts, units
from ktop.report.names import name_of
from ktop.report.node_room import largest_pod_sentence, meters_of
from ktop.report.sheet import Link, Page, Scene, Sheet, notice
from ktop.report.text import Line, cell, joined, styled


def node_page(scene: Scene, name: str) -> Sheet:
    room = next((room for room in scene.picture.nodes if room.node.meta.name == name), None)
    if not room:
        return notice(name, "This node cannot be seen.", scene.width)
    page = Page(scene.width)
    page.paragraph([(f"Node {name}  ", "strong"), *outage_and_taints(room)])
    page.say(largest_pod_sentence([room]))
    meters = sorted(meters_of([room]), key=lambda meter: units.prominence(meter.resource))
    bar_width = min(30, scene.width // 3)
    rows = [
        [cell(units.label(meter.resource)), charts.bar(meter, bar_width), charts.figures(meter)] for meter in meters
    ]
    page.table(["", "", ""], rows)
    _add_jobs_on(page, scene.picture, name)
    page.heading("Labels")
    page.say(", ".join(f"{key}={value}" for key, value in sorted(room.node.meta.labels.items())), "dim")
    return page.sheet(name)


def outage_and_taints(room: NodeRoom) -> Line:
    notes = styled(map(str, room.node.taints), "dim")
    if room.node.outage:
        notes.insert(0, (room.node.outage, "bad"))
    return joined(notes)


def _add_jobs_on(page: Page, picture: Picture, node: str) -> None:
    held: dict[str, Amounts] = {}
    for uid, view in picture.jobs.items():
        pods = [pod for pod in view.job.members.pods if pod.node == node and pod.live]
        if pods and view.job.live:
            held[uid] = total((pod.shape.requests, 1) for pod in pods)
    if not held:
        return
    uids = sorted(held, key=lambda uid: (-units.accelerators(held[uid]), name_of(picture, uid)))
    rows = [
        [cell(name_of(picture, uid)), cell(picture.jobs[uid].job.user), cell(units.amounts(held[uid]))] for uid in uids
    ]
    page.heading("Jobs here")
    page.table(["JOB", "USER", "HOLDS"], rows, [Link("job", uid) for uid in uids])
