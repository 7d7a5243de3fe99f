import os

import pytest

from afterrun.launch.variables import VARIABLES, meant_by


@pytest.fixture(autouse=True)
def no_launch_variables(monkeypatch):
    for name in list(os.environ):
        if name in VARIABLES or meant_by(name):
            monkeypatch.delenv(name)
