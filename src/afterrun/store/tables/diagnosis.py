"""What diagnosis works out from a run, for reports and for later nights."""

from afterrun.store.tables.base import View


def views() -> list[View]:
    return []
