"""The far end of `tools.Worker`, in the peers' interpreter: python run_PEER.py MODEL DATA.json

Each line of input asks for a run. One line of output says that it is compiled, and a second that draws.npz is written.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

Sampled = tuple[Mapping[str, Any], float, int]  # arrays by chain and draw, seconds of sampling, and divergences


def serve(prepare: Callable[..., Callable[[], Sampled]]) -> None:
    for line in sys.stdin:
        sample = prepare(**json.loads(line))
        print("compiled", flush=True)
        arrays, seconds, divergences = sample()
        np.savez("draws.npz", **arrays)
        print(json.dumps([seconds, divergences]), flush=True)


def chosen_model(models: object) -> Callable[[], None]:
    values = json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
    data = SimpleNamespace(**{name: np.array(v) if isinstance(v, list) else v for name, v in values.items()})
    return lambda: getattr(models, sys.argv[1])(data)
