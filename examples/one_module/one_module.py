"""A further condition for OPM: one transition for all domains and operations."""

from common.fit import SharedModules


class OneModule(SharedModules):
    modular = False

    def route(self, domain: int, operation: int) -> int:
        return 0
