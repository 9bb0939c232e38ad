"""How a system's own objects are changed in a what-if, and which changes may be worth trying for a job."""


class Editor:
    """Each system with objects of its own to change has a subclass."""
