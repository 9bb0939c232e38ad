"""What `ktop fit` says of each manifest, as text and JSON."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ktop.model.job import Job
from ktop.monitor.drafts import Fit, starts_now
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.health import dump_command, names_of
from ktop.report.json_report import Json, envelope, job_entry, numbers
from ktop.report.pages.why import explain
from ktop.report.sheet import Page, Scene
from ktop.report.text import Line, Span
from ktop.sources.manifests.reading import Manifest

Answer = Literal["never", "blocked", "stuck", "unknown", "unsized", "waits", "now", "no-pods"]
_WORDS: dict[Answer, Span] = {
    "never": ("would never fit", "bad"),
    "blocked": ("would be blocked", "warn"),
    "stuck": ("would be stuck", "warn"),
    "unknown": ("cannot be judged", ""),
    "unsized": ("cannot be sized: ktop does not know what pods it would run", ""),
    "waits": ("would wait", ""),
    "now": ("would start now", "good"),
    "no-pods": ("runs no pods", "dim"),
}
_QUOTAS = "resourcequotas"
_WIDEST_TEXT = 120


class Result(NamedTuple):
    manifest: Manifest
    fit: Fit
    remark: str = ""

    @property
    def answer(self) -> Answer:
        view = self.fit.view
        if not (view and view.finding):
            return "unsized" if self.manifest.may_run_pods else "no-pods"
        if view.finding.verdict != "starts":
            return view.finding.verdict
        return "now" if starts_now(view) else "waits"

    def notes(self) -> Iterator[str]:
        if self.remark:
            yield self.remark
        for reference in self.fit.unverified:
            yield f"ktop cannot see whether {reference.kind.noun} `{reference.name}` exists."
        if self.fit.exists_already:
            yield "One of that name exists already. This one is judged as if it ran beside it."


def _size_in_words(job: Job) -> str:
    sizes = []
    for pods in job.pod_sets:
        role = f"{pods.name}: " if len(job.pod_sets) > 1 else ""
        each = units.amounts(pods.shape.requests, most=len(pods.shape.requests))
        verb = "asking" if pods.count == 1 else "each asking"
        asking = f"{verb} {each}" if each else "with no requests"
        sizes.append(f"{role}{units.counted(pods.count, 'pod')}, {asking}")
    return f"Read as {'; '.join(sizes)}."


def _dump_note(picture: Picture) -> str:
    """A kind that a dump leaves out may be the very one that refuses the job."""
    if picture.origin.mode != "dump":
        return ""
    has_no_quotas = not any(count for kind, count in picture.counts.items() if kind.key == _QUOTAS)
    others = [kind for kind in picture.kinds_in("forbidden") if kind.key != _QUOTAS]
    sentences = []
    if has_no_quotas:
        sentences.append(f"The dump has no quotas ({_QUOTAS}), and one that it leaves out could refuse a job.")
    if others:
        subject = "It also" if has_no_quotas else "It"
        sentences.append(f"{subject} leaves out {names_of(others, most=len(others))}.")
    return units.sentences(*sentences, "For a full dump:") if sentences else ""


def fit_lines(scene: Scene, results: Sequence[Result]) -> list[Line]:
    page = Page(min(scene.width, _WIDEST_TEXT))
    for result in results:
        _add_result(page, scene, result)
    if note := _dump_note(scene.picture):
        page.say(note, "warn")
        page.row([(f"  {dump_command(scene.picture)}", "")])  # It is not wrapped, so that it can be copied.
    return page.sheet("").lines()


def _add_result(page: Page, scene: Scene, result: Result) -> None:
    manifest, fit = result.manifest, result.fit
    name = "/".join(part for part in (manifest.namespace, manifest.name) if part)
    page.paragraph([(f"{manifest.kind_name} {name} ", "strong"), _WORDS[result.answer]])
    if fit.view:
        page.say(_size_in_words(fit.view.job))
        explain(page, scene, fit.view, holders_shown=3)
    for note in result.notes():
        page.say(note, "warn")
    if fit.other_queues and result.answer != "now":
        page.say(f"It would start now in queue {units.listed(fit.other_queues)}.", "accent")


def fit_json(picture: Picture, results: Sequence[Result]) -> Json:
    manifests = [_entry(picture, result) for result in results]
    note = _dump_note(picture)
    return envelope(picture, manifests=manifests, note=f"{note} {dump_command(picture)}" if note else None)


def _entry(picture: Picture, result: Result) -> Json:
    manifest, view = result.manifest, result.fit.view
    named = {"namespace": manifest.namespace, "kind": manifest.kind_name, "name": manifest.name}
    entry: Json = named | {
        "answer": result.answer,
        "starts_now_in": list(result.fit.other_queues),
        "size": None,
        "notes": list(result.notes()),
        "job": None,
    }
    if view:
        entry["job"] = job_entry(picture, view) | named | {"uid": None}
        entry["size"] = [
            {"name": pods.name, "pods": pods.count, "requests": numbers(pods.shape.requests)}
            for pods in view.job.pod_sets
        ]
    return entry
