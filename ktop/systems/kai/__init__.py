"""KAI Scheduler: a tree of queues with quotas and limits, and a scheduler that places and evicts pods itself."""
