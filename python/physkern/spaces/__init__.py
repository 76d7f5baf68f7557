"""The functions that a field is made of."""
