"""What to say where the cluster disagrees with ktop's arithmetic."""

from ktop.model.doubts import Unexplained
from ktop.report.reasons.words import Wait, Words


def unexplained(doubt: Unexplained, wait: Wait) -> Words:
    if doubt.was_refused:
        return Words(
            "refused, though it seems to fit",
            f"By the rules that ktop knows it fits, yet {wait.actor} refuses it, so go by its message.",
        )
    return Words(
        "fits, yet is passed over",
        f"By the rules that ktop knows it fits, yet {wait.actor} acts for other jobs and not for this one.",
    )


def witness_in_words(wait: Wait) -> str:
    witness = wait.finding.witness
    if not witness:
        return ""
    name = wait.name_of(witness.job)
    if not witness.resource:
        return f"But {name} asks the same and is running, so it may yet start."
    runs = f"{name} runs with {witness.resource}, which its {witness.unlisted_by} does not list"
    if witness.unlisted_by == "queue":
        return f"{runs}, so ktop does not count that."
    return f"{runs}, so there may be more of that than is in use."
