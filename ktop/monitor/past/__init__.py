"""What happened before now: the records of jobs, when they were watched, and how verdicts turned out."""
