"""A further condition for OPM: one transition for all domains and operations."""

from common.models.sharing import SharedModules


class OneModule(SharedModules):
    modular = False

    def route(self, domain: int, operation: int) -> int:
        return 0
