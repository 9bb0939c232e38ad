"""Volcano: Queues, PodGroups and Volcano Jobs."""
