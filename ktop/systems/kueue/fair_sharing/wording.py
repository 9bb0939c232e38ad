"""What fair sharing decides, in plain words."""

import math

from ktop.model.wording import Phrase

# What a verdict may depend on

PAST_USE = Phrase("how Kueue's configuration weighs past use")
STRATEGIES = Phrase("the preemption strategies in Kueue's configuration")

# What is added to an explanation

LOWEST_SHARE_FIRST = Phrase("Under fair sharing, the queue that borrows least for its weight goes first.")


def least_used_first(cluster_queue: str) -> Phrase:
    return Phrase(f"In {cluster_queue}, jobs from the queues that have used less lately go first.")


def preempts_by_share(own: str, rival: str) -> Phrase:
    return Phrase(f"Fair sharing allows that, because {rival} borrows more for its weight than {own} will.")


def limited_by_share(own: str, own_share: float, rival: str, rival_share: float) -> Phrase:
    return Phrase(
        "Fair sharing lets it preempt only those who borrow more for their weight: "
        f"{rival} has {_share(rival_share)}, and with this job {own} would have {_share(own_share)}."
    )


def _share(fraction: float) -> str:
    return "a weight of zero" if math.isinf(fraction) else f"a share of {fraction:.2g}"
