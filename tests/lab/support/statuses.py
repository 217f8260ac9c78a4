"""Completion statuses."""

FLUSHED, REMOTE_ACCESS, RETRY_EXC = 5, 10, 12
