"""Each system's objects, queues and rules, as pure functions."""
