"""What a what-if can change in Kueue."""

from ktop.model.editor import Editor


class KueueEditor(Editor):
    pass
