"""Instrumentation and memory sampling inside the user's process.

Nothing here may raise into the application, keep its objects alive or wait on the daemon. Start-up time
counts, so these modules import `typing` for the type checker only.
"""
