"""What every stage shares: findings, errors, safe access to a job's files, and the worker pool."""
