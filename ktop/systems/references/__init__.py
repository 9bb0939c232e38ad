"""Names in a job that refer to nothing: a priority class, service account, volume claim and the like."""
