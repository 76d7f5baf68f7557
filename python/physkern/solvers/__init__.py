"""Linear algebra on quadratic forms."""
