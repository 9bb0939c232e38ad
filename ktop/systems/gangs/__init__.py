"""Gangs that have no queue: those of Kubernetes itself, and of scheduler-plugins' coscheduling."""
