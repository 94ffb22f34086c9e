"""The one source of the alert rules and of the dashboard. `python -m deploy.source` writes every copy."""
