"""Commands that look across runs."""


def history() -> int:
    """List a job's nights."""
    return 0


def compare() -> int:
    """Set two runs side by side."""
    return 0
