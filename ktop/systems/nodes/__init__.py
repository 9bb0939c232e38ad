"""The nodes: the last gate, where a job that has quota may still find no room."""
