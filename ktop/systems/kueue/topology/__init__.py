"""Topology-aware scheduling, with which Kueue admits a Workload only once it has found nodes for all of its pods."""
