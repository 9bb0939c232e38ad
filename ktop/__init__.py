"""top for Kubernetes batch queues."""

__version__ = "1.0.0"
