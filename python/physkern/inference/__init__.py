"""From a problem and its rows to a posterior. docs/architecture.md follows a setting from start to end."""
