"""From a link to its page, and to the object behind it."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ktop.kube.meta import Labels
from ktop.kube.node import NODES
from ktop.kube.pod import PODS, Pod
from ktop.kube.requests import Address, address_of
from ktop.model.job import Job
from ktop.model.queues import QueueKey
from ktop.monitor.picture import Picture
from ktop.report.pages.access import access_page
from ktop.report.pages.activity import activity_page, history_page
from ktop.report.pages.ended import ended_page, record_page
from ktop.report.pages.job import family_page, family_summary, job_page, job_summary
from ktop.report.pages.log_tail import with_log_tail
from ktop.report.pages.node import node_page
from ktop.report.pages.nodes import nodes_page
from ktop.report.pages.pod import find_pod, main_container, most_telling_first, pod_page
from ktop.report.pages.queue import queue_page, queue_summary
from ktop.report.pages.users import user_page, users_page
from ktop.report.problems import problems_page
from ktop.report.sheet import Link, Scene, Sheet, notice
from ktop.report.what_if_screen import effects_page

Maker = Callable[[Scene, Any], Sheet | None]
"""It is given the link's id, and returns None if that no longer exists."""
_PAGES: Mapping[str, Maker] = {
    "job": lambda scene, uid: job_page(scene, uid) or record_page(scene, uid),
    "ended": lambda scene, _: ended_page(scene),
    "record": record_page,
    "family": family_page,
    "pod": pod_page,
    "queue": queue_page,
    "history": history_page,
    "node": node_page,
    "nodes": lambda scene, _: nodes_page(scene),
    "problems": lambda scene, _: problems_page(scene, scene.answers.fixes, scene.cluster_flags),
    "users": lambda scene, _: users_page(scene),
    "user": user_page,
    "what-if": lambda scene, _: effects_page(scene),
    "activity": lambda scene, _: activity_page(scene),
    "access": lambda scene, _: access_page(scene),
}
_SUMMARIES: Mapping[str, Maker] = {
    "job": job_summary,
    "family": family_summary,
    "queue": queue_summary,
}


def page(scene: Scene, link: Link) -> Sheet:
    return _PAGES[link.view](scene, link.id) or notice("gone", f"This {link.view} no longer exists.", scene.width)


def summary(scene: Scene, link: Link | None) -> Sheet:
    """For the detail pane."""
    sheet = _SUMMARIES[link.view](scene, link.id) if link else None
    return with_log_tail(sheet, scene, link) if sheet and link else Sheet("Details")


def jobs_behind(picture: Picture, link: Link) -> list[Job]:
    if link.view == "family":
        return [view.job for view in picture.jobs.values() if view.job.family == link.id]
    if link.view == "job" and (view := picture.jobs.get(str(link.id))):
        return [view.job]
    return []


def _pod_behind(picture: Picture, link: Link) -> Pod | None:
    """For a job, it is the pod that most likely tells what is going on."""
    match link:
        case Link("pod" | "logs", (str(job_uid), str(pod_uid), *_)):
            return find_pod(picture, job_uid, pod_uid)
    placed = [pod for job in jobs_behind(picture, link) for pod in job.members.pods if pod.node]
    return min(placed, key=most_telling_first, default=None)


def label_finder(picture: Picture) -> Callable[[Link], Labels | None]:
    """For a search by labels. It gives None for a row that stands for nothing with labels."""
    of_nodes = {room.node.meta.name: room.node.meta.labels for room in picture.nodes}

    @cache
    def of_pods(job_uid: str) -> dict[str, Labels]:
        view = picture.jobs.get(job_uid)
        return {pod.meta.uid: pod.meta.labels for pod in view.job.members.pods} if view else {}

    def labels_behind(link: Link) -> Labels | None:
        match link:
            case Link("node", str(name)):
                return of_nodes.get(name)
            case Link("pod", (str(job_uid), str(pod_uid))):
                return of_pods(job_uid).get(pod_uid)
            case Link("job" | "record", str(uid)) if uid in picture.jobs:
                return picture.jobs[uid].job.labels
            case Link("job" | "record", str(uid)) if uid in picture.past.ended:
                return picture.past.ended[uid].request.labels
        return None

    return labels_behind


def log_behind(picture: Picture, link: Link) -> tuple[Address, str] | None:
    """The pod's address, and the name of the container."""
    pod = _pod_behind(picture, link)
    if not pod:
        return None
    address = address_of(PODS, pod.meta)
    match link:
        case Link("logs", (_, _, str(container))) if container:
            return address, container
    return address, main_container(pod)


def address_behind(picture: Picture, link: Link) -> Address | None:
    if isinstance(link.id, Address):
        return link.id
    if isinstance(link.id, QueueKey):
        queue = picture.queues.get(link.id)
        return queue.address if queue else None
    if link.view == "node":
        return Address(NODES.group, NODES.plural, "", str(link.id))
    if link.view in ("pod", "logs"):
        pod = _pod_behind(picture, link)
        return address_of(PODS, pod.meta) if pod else None
    jobs = jobs_behind(picture, link)
    return _address_of_job(jobs[0]) if jobs else None


def _address_of_job(job: Job) -> Address:
    members = job.members
    if members.kind and members.owner:
        return address_of(members.kind, members.owner.meta)
    if job.ref.is_pod_group and members.pods:
        return address_of(PODS, members.pods[0].meta)  # A group of plain pods has no object of its own.
    likely_plural = f"{job.ref.kind.lower()}s"  # ktop does not watch this kind, and so has not discovered it.
    return Address(job.ref.group, likely_plural, namespace=job.namespace, name=job.name, uid=job.uid)
