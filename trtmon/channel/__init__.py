"""The shared-memory channel: one segment per worker, which the worker writes and the daemon copies.

Workers import `layout`, `interfaces`, `events`, `directory`, `units` and `writer`, so those modules keep
clear of slow imports such as `typing` and `dataclasses`.
"""
