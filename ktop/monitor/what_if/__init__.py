"""Tries changes in a fork, and says who would start, who would be evicted, and whose outlook would change."""
