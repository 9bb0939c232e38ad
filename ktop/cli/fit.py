"""`ktop fit`: would these manifests start? Nothing is written to the cluster."""

from argparse import Namespace

from ktop.cli.common import picture_once, print_data, print_lines, scene_for, session_for, setup_for
from ktop.monitor.drafts import Fit, Trial, read_drafts, starts_now
from ktop.report import json_report, units
from ktop.report.pages.job import explain
from ktop.report.sheet import Page, Scene
from ktop.report.text import Span

_ANSWERS: dict[str, tuple[int, Span]] = {
    "never": (3, ("would never fit", "bad")),
    "blocked": (4, ("would be blocked", "warn")),
    "stuck": (4, ("would be stuck", "warn")),
    "unknown": (5, ("cannot be judged", "")),
    "unsized": (5, ("is of a kind or form that ktop cannot size", "")),
    "waits": (5, ("would wait", "")),
    "now": (0, ("would start now", "good")),
    "no-pods": (0, ("runs no pods; skipped", "dim")),
}


def _answer(fit: Fit) -> str:
    if not (fit.view and fit.view.finding):
        return "unsized" if fit.draft.has_pods else "no-pods"
    return "now" if starts_now(fit.view) else fit.view.finding.verdict.replace("starts", "waits")


def _entry(scene: Scene, fit: Fit) -> json_report.Json:
    named = {"namespace": fit.draft.namespace, "kind": fit.draft.kind_name, "name": fit.draft.name}
    job = json_report.job_entry(scene.picture, fit.view) | named | {"uid": None} if fit.view else None
    return named | {"answer": _answer(fit), "starts_now_in": list(fit.elsewhere), "job": job}


def run(args: Namespace) -> int:
    session = session_for(args)
    namespace = args.namespace or session.monitor.origin.namespace or "default"
    drafts = list(read_drafts(args.manifests, setup_for(args).decoder, namespace))
    for draft in drafts:
        session.include(draft.namespace)
    picture, fits = Trial(session.monitor, picture_once(session).time).judge(drafts)
    scene, answers = scene_for(args, picture), set(map(_answer, fits))
    if args.output:
        print_data(args, json_report.envelope(picture, manifests=[_entry(scene, fit) for fit in fits]))
    else:
        page = Page(min(scene.width, 120))
        for fit in fits:
            page.paragraph(
                [
                    (f"{fit.draft.kind_name} {fit.draft.namespace}/{fit.draft.name} ", "strong"),
                    _ANSWERS[_answer(fit)][1],
                ]
            )
            if fit.view:
                explain(page, scene, fit.view, holders_shown=3)
            page.say(
                f"It would start now in queue {units.listed(fit.elsewhere)}."
                if fit.elsewhere and _answer(fit) != "now"
                else "",
                "accent",
            )
        print_lines(args, page.sheet("").lines())
    return next((status for answer, (status, _) in _ANSWERS.items() if answer in answers - {"no-pods"}), 5)
