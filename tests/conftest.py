import sys

import pytest

from mcdsl.distributions import DISTRIBUTIONS
from mcdsl.graph.functions import FUNCTIONS
from mcdsl.inference.loading import installed


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    """For this process and the commands that it starts. Windows has no such variable, so there the cache is off."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MCDSL_NO_CACHE", "1" if sys.platform == "win32" else "")
        yield


@pytest.fixture
def forget_plugins():
    """Loading a plugin lasts for the process."""
    saved = [(table, dict(table)) for table in (DISTRIBUTIONS, FUNCTIONS)]
    installed.cache_clear()
    yield
    installed.cache_clear()
    for table, contents in saved:
        table.clear()
        table.update(contents)
