"""The daemon: settings, the sampling loop, totals, metrics, logs and HTTP.

`address` and `status` need only the standard library, since the commands that query a daemon import them.
"""
