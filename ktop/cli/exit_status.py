"""The exit statuses, which docs/commands.md promises to scripts."""

SUCCESS = 0
ERROR = 1
"""Something could not be found, read or written."""
WRONG_USAGE = 2
NEVER_FITS = 3
NEEDS_A_PERSON = 4
"""A job is stuck, blocked or in trouble."""
NOT_YET = 5
"""The job would wait or cannot be judged, or the time to wait for it ran out."""
GONE = 6
"""The job was deleted too early, or failed without having started."""
JOB_FAILED = 7
INTERRUPTED = 130
