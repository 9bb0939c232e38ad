"""What estimates learn from: the runs that ktop has seen, and how its own estimates turned out."""
