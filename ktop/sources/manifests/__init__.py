"""Manifests that are not submitted yet: reading them, and refusing those that the API server would refuse."""
