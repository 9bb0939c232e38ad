"""Kubernetes facts: quantities, trimmed objects, a pod's requests, selectors. No I/O."""
