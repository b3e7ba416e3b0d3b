from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mcdsl
from mcdsl.inference import delegation

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def send_everything(monkeypatch):
    monkeypatch.setattr(delegation, "_SHORTEST_SENT_SECONDS", 0)


@pytest.mark.parametrize(
    ("example", "options"), [("coin", {}), ("regression", {"only": "noise", "draws": 9001, "thin": 2})]
)
def test_an_executor_changes_no_draw(example, options):
    here = mcdsl.run(EXAMPLES / f"{example}.mc", seed=1, **options)
    with ThreadPoolExecutor(2) as executor:
        there = mcdsl.run(EXAMPLES / f"{example}.mc", seed=1, executor=executor, **options)
    assert all(np.array_equal(a.draws, b.draws) for a, b in zip(here.quantities, there.quantities, strict=True))


def test_a_broken_executor_is_not_taken_for_a_bad_plan():
    with ThreadPoolExecutor(1) as executor:
        pass
    with pytest.raises(mcdsl.ModelError, match="the workers could not finish"):
        mcdsl.run(EXAMPLES / "coin.mc", executor=executor)
