"""What stored results say about each other, and about themselves. Nothing here needs a scorer."""
