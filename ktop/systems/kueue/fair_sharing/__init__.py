"""Kueue's two kinds of fair sharing: between ClusterQueues by what they borrow, and between LocalQueues by past use."""
