"""Each system's objects, queues, rules and wording."""
