"""A picture as words, tables and JSON."""
