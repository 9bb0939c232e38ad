"""What ktop remembers of a cluster between runs, in SQLite. docs/history.md describes the format."""
