"""What a what-if can change in Volcano."""

from ktop.model.editor import Editor


class VolcanoEditor(Editor):
    pass
