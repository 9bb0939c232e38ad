"""What a what-if can change in ResourceQuota."""

from ktop.model.editor import Editor


class ResourceQuotaEditor(Editor):
    pass
