"""What the screen says of one job of a paper cluster."""

from ktop.report.lens import Lens, Selection
from ktop.report.outlook import why
from ktop.report.pages.job import job_page
from ktop.report.sheet import Scene


def _view(picture, name):
    return next(view for view in picture.jobs.values() if view.job.name == name)


def details(world, name):
    picture = world.picture()
    scene = Scene(picture, Selection(picture, Lens()), world.now, 200)
    lines = job_page(scene, _view(picture, name).job.uid).lines()
    return "\n".join("".join(text for text, _ in line) for line in lines)


def notes(world, name):
    """Those in the WHY column."""
    picture = world.picture()
    return [text for text, _ in why(picture, _view(picture, name), world.now)]
