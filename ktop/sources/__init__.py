"""Cluster, file or recording, each as the same stream of changes. All the I/O."""
