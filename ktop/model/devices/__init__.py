"""Devices that pods get through claims, as one more amount that a pod asks for and a node has."""
