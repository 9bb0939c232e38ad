"""How node autoscalers make themselves known."""

SCALE_UP = ("TriggeredScaleUp", "Nominated")
AUTOSCALER_REASONS = (*SCALE_UP, "NotTriggerScaleUp")


def is_from_autoscaler(reason: str, source: str) -> bool:
    """For an event."""
    return reason in AUTOSCALER_REASONS
