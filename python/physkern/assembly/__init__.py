"""Measures, and the quadratic forms that they give."""
