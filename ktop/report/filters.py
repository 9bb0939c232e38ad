"""What the filters hide, in words, so that a short list is never taken for a quiet cluster."""

from ktop.report import units
from ktop.report.lens import Selection


def who_i_am(selection: Selection) -> str:
    if selection.has_users:
        return " or ".join(selection.me) or "nobody"
    return f"namespace {selection.picture.origin.namespace or '(none)'}"


def filters_in_words(selection: Selection) -> str:
    """For the line above the jobs pane."""
    lens = selection.lens
    words = []
    if lens.mine:
        words.append(f"mine ({who_i_am(selection)})")
    if lens.attention:
        words.append("needs a person")
    if lens.text:
        words.append(selection.found_jobs.note(lens.text))
    if hidden := len(selection.in_namespace) - len(selection.shown):
        words.append(f"{hidden:,} hidden")
    if lens.reverse:
        words.append(f"by {lens.sort} reversed")
    elif lens.sort != "position":
        words.append(f"by {lens.sort}")
    return " · ".join(words)


def queue_filter_in_words(selection: Selection) -> str:
    text = selection.lens.queue_text
    if not text:
        return ""
    note = selection.found_queues.note(text)
    return note if selection.queue_rows else f"no queue matches {note}"


def hidden_by_filters(selection: Selection) -> str:
    sentences = []
    elsewhere = len(selection.picture.jobs) - len(selection.in_namespace)
    if elsewhere and not selection.in_scope:
        sentences.append(f"Other namespaces have {units.counted(elsewhere, 'job')}.")
    if unselected := len(selection.in_namespace) - len(selection.labelled):
        sentences.append(f"The label selector hides {units.counted(unselected, 'job')}.")
    if selection.lens.mine:
        sentences.append(_hidden_as_not_mine(selection))
    return " ".join(sentences)


def _hidden_as_not_mine(selection: Selection) -> str:
    others = [view.job for view in selection.labelled if not selection.is_mine(view)]
    hidden = units.counted(len(others), "job")
    if not selection.has_users:
        return f"No job names a user, so ktop takes yours to be those of {who_i_am(selection)}, and hides {hidden}."
    text = f"ktop takes you for {who_i_am(selection)} (--me changes that), and hides {hidden}."
    if unnamed := sum(1 for job in others if not job.user):
        verb = "names" if unnamed == 1 else "name"
        text += f" Of those, {unnamed:,} {verb} no user and may be yours."
    return text
