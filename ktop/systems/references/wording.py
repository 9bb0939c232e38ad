"""The words for a missing reference are in `report`, since any system may name such objects."""

from ktop.model.wording import Wording

WORDING = Wording(title="References")
