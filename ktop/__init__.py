"""top for Kubernetes batch queues."""

__version__ = "1.1.0"
