"""Libraries that come from outside the environment are not taken for the user's code."""

import os
import subprocess
import sys

import pytest

PROGRAM = (
    "from common.code.sources import source_of;"
    "print(*(name for name in ('library', 'single', 'library_of_mine') if source_of(name)))"
)


@pytest.mark.parametrize("folder", ["modules/lib/python3.11/site-packages", "pip-target"])
def test_a_library_on_pythonpath_is_not_read(tmp_path, folder):
    installed = tmp_path / folder
    own = installed if folder == "pip-target" else tmp_path
    for name, text in {
        "library/__init__.py": "",
        "single.py": "",
        "library-1.0.dist-info/RECORD": "library/__init__.py,,\nsingle.py,,\n",
    }.items():
        (installed / name).parent.mkdir(parents=True, exist_ok=True)
        (installed / name).write_text(text)
    (own / "library_of_mine.py").touch()
    path = os.pathsep.join([str(installed), str(own), os.environ.get("PYTHONPATH", "")])
    read = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], env=os.environ | {"PYTHONPATH": path}, text=True
    )
    assert read.split() == ["library_of_mine"]
