"""Applies changes, judges what they touched, keeps history and publishes pictures."""
