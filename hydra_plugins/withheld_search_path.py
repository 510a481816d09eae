"""Lets `condition=opm_shared` find `conf/opm/condition/opm_shared.yaml`.

Hydra imports this file at the start of every Hydra program. It imports nothing of ours, and leaves
the search path of any other program alone.
"""

from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath
from hydra.plugins.search_path_plugin import SearchPathPlugin


class StudyFolders(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        main = [Path(entry.path) for entry in search_path.get_path() if entry.provider == "main"]
        if main and (main[0] / "hydra/help/withheld.yaml").exists():
            for conditions in sorted(main[0].glob("*/condition")):
                search_path.append("withheld", str(conditions.parent))
