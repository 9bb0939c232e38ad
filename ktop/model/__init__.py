"""The store, owners resolved into jobs, and the vocabulary that the systems share."""
