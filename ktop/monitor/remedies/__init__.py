"""Searches for the smallest changes that get a waiting job started, and tries each one before it is offered."""
