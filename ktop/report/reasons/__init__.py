"""The wording of every reason for which a job waits. `catalogue.py` has one entry for each."""
