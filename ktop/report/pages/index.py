"""From a link to its page, and to the object behind it."""

from collections.abc import Callable, Mapping
from typing import Any

from ktop.kube.node import NODES
from ktop.kube.pod import PODS
from ktop.kube.requests import Address, address_of
from ktop.model.job import Job
from ktop.model.queues import QueueKey
from ktop.monitor.picture import Picture
from ktop.report.health import access
from ktop.report.pages.activity import activity_page, history_page
from ktop.report.pages.job import family_summary, job_page, job_summary
from ktop.report.pages.nodes import node_page, nodes_page
from ktop.report.pages.pod import find_pod, main_container, pod_page
from ktop.report.pages.queue import overview, queue_page, queue_summary
from ktop.report.problems import problems_page
from ktop.report.sheet import Link, Scene, Sheet, notice

Maker = Callable[[Scene, Any], Sheet | None]
_PAGES: Mapping[str, Maker] = {
    "job": job_page,
    "family": family_summary,
    "pod": pod_page,
    "queue": queue_page,
    "history": history_page,
    "node": node_page,
    "nodes": lambda scene, _: nodes_page(scene),
    "problems": lambda scene, _: problems_page(scene),
    "activity": lambda scene, _: activity_page(scene),
    "access": lambda scene, _: access(scene),
}
_SUMMARIES: Mapping[str, Maker] = {
    "job": job_summary,
    "family": family_summary,
    "queue": lambda scene, key: queue_summary(scene, key) if key else overview(scene),
}


def page(scene: Scene, link: Link) -> Sheet:
    return _PAGES[link.view](scene, link.id) or notice("gone", f"This {link.view} no longer exists.", scene.width)


def summary(scene: Scene, link: Link | None) -> Sheet:
    """For the detail pane."""
    return (link and _SUMMARIES[link.view](scene, link.id)) or Sheet("Details")


def jobs_behind(picture: Picture, link: Link) -> list[Job]:
    if link.view == "family":
        return [view.job for view in picture.jobs.values() if view.job.family == link.id]
    view = picture.jobs.get(str(link.id)) if link.view == "job" else None
    return [view.job] if view else []


def log_behind(picture: Picture, link: Link) -> tuple[Address, str] | None:
    """The pod and container. For a job, the pod that most likely tells what is going on."""
    if isinstance(link.id, tuple) and link.view in ("pod", "logs"):
        pod = find_pod(picture, *link.id[:2])
    else:
        pods = [pod for job in jobs_behind(picture, link) for pod in job.members.pods if pod.node]
        pod = min(pods, key=lambda pod: (not pod.trouble, not pod.live, pod.meta.name), default=None)
    named = link.id[2] if link.view == "logs" and isinstance(link.id, tuple) else ""
    return (address_of(PODS, pod.meta), named or main_container(pod)) if pod else None


def address_behind(picture: Picture, link: Link) -> Address | None:
    if link.view == "object" and isinstance(link.id, Address):
        return link.id
    if isinstance(link.id, QueueKey):
        return queue.address if (queue := picture.queues.get(link.id)) else None
    if link.view == "node":
        return Address(NODES.group, NODES.plural, "", str(link.id))
    if link.view in ("pod", "logs") and isinstance(link.id, tuple):
        return address_of(PODS, pod.meta) if (pod := find_pod(picture, *link.id[:2])) else None
    for job in jobs_behind(picture, link)[:1]:
        if job.members.kind and job.members.owner:
            return address_of(job.members.kind, job.members.owner.meta)
        if job.ref.is_pod_group and job.members.pods:
            return address_of(PODS, job.members.pods[0].meta)
        return Address(job.ref.group, f"{job.ref.kind.lower()}s", job.namespace, job.name, job.uid)
    return None
