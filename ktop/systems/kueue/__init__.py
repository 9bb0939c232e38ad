"""Kueue: cohort trees, ClusterQueues, LocalQueues and Workloads."""
