"""Plumbing that knows nothing of fields: the core, the machine, users' tables and arguments."""
