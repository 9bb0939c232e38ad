"""What was discovered, what is readable, and the steps of read-only RBAC that would give the rest."""

from ktop.monitor.rights import Examination
from ktop.report.grants import NAME_THE_GPU_SOURCE, grant_lines, offer
from ktop.report.pages.access import access_page
from ktop.report.sheet import Page, Scene
from ktop.report.text import Line, cell

_STEP_WIDTH = 11


def diagnosis(scene: Scene, examination: Examination | None, in_full: bool) -> list[Line]:
    """`in_full` adds every kind, and the manifests. Those come last, so that all from the first `---` on is YAML."""
    page = Page(scene.width)
    where = f" at {examination.server}, as {examination.username or 'an unnamed user'}" if examination else ""
    page.row([(scene.picture.origin.label, "strong"), (where, "")])
    if examination:
        for name in examination.broken:
            page.say(f"The aggregated API {name} does not answer; ktop skips it.", "warn")
    page.row([])
    for line in access_page(scene, advise=False, every_kind=in_full).lines():
        page.row(line)
    absent = [kind.resource for kind in scene.picture.kinds_in("absent") if not kind.home]
    if absent and in_full:
        page.heading("Not installed")
        page.say(", ".join(absent), "dim")
    if examination and examination.lacking:
        _add_steps(page, examination)
        if in_full:
            for step in examination.lacking:
                for text in grant_lines(examination, step):
                    page.row(cell(text))
    return page.sheet("").lines()


def _add_steps(page: Page, examination: Examination) -> None:
    margin = " " * _STEP_WIDTH
    page.heading("An admin can give you the rest, read-only, one step at a time")
    for step, rights in examination.lacking.items():
        gives, exposes = offer(step, rights)
        page.paragraph([(step.ljust(_STEP_WIDTH), "accent"), (gives, "")], indent=_STEP_WIDTH)
        page.paragraph([(margin, ""), (f"Exposes: {exposes}", "dim")], indent=_STEP_WIDTH)
        if not rights:
            page.paragraph([(margin, ""), (NAME_THE_GPU_SOURCE, "warn")], indent=_STEP_WIDTH)
    if first := next((step for step, rights in examination.lacking.items() if rights), None):
        page.row([])
        page.say(f"`ktop doctor --grant {first}` prints that step for `kubectl apply -f -`; `--grant all` prints all.")
