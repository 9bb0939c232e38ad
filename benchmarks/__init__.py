"""Measurements, each beside a peer in the same run."""

import os
import tempfile

# No benchmark may read the user's own history, or add to it.
_state_home = tempfile.TemporaryDirectory(prefix="ktop-benchmark-")
os.environ["XDG_STATE_HOME"] = _state_home.name
