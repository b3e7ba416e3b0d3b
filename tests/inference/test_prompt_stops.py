"""Ctrl-C and the time limit, while one iteration would take for ever."""

import signal
import threading
import time

import numpy as np
import pytest

from mcdsl import Model, ModelError
from mcdsl.inference.loading import installed
from mcdsl.plugin import PythonSampler, Transition

SKEWED = Model.from_string("a ~ Normal(0, 1); y ~ Poisson(exp(a)); observe y = 3")
STALLED = threading.Event()


class Stalling(Transition):
    name = description = "stalling"
    warmup, stalls_at = 10, 200

    def __init__(self, block):
        self.block, self.steps = block, 0

    def step(self, x):
        self.steps += 1
        if self.steps > self.stalls_at:
            STALLED.set()  # once: a step that is stopped inside this call would leave the event locked
        while self.steps > self.stalls_at:
            self.block.logp(x)
        return x + self.block.random.standard_normal(1)


@pytest.fixture
def stalling(monkeypatch):
    STALLED.clear()
    samplers = installed().registry.samplers
    monkeypatch.setitem(samplers, "stalling", samplers["tempering"]._replace(sampler=PythonSampler(Stalling)))


def test_max_time_holds_inside_a_native_call():
    SKEWED.run(sampler="nuts", draws=1, warmup=0)  # compiling is not cut short
    threads, started = threading.active_count(), time.perf_counter()
    result = SKEWED.run(sampler="nuts", thin=10**9, draws=10, max_time=0.5, seed=1)
    assert time.perf_counter() - started < 1.5 and threading.active_count() <= threads
    assert result.draws == 0 and not result.converged and not result.interrupted


@pytest.mark.usefixtures("stalling")
def test_ctrl_c_inside_a_python_step_keeps_the_draws_and_a_sound_checkpoint(tmp_path, monkeypatch):
    def interrupt(phase, *_):
        if phase == "sampling" and not sent:
            STALLED.wait(10)
            sent.append(time.perf_counter())
            signal.raise_signal(signal.SIGINT)

    sent, options = [], {"sampler": "stalling", "chains": 1, "draws": 300, "seed": 1}
    result = SKEWED.run(checkpoint=tmp_path / "c", progress=interrupt, **options)
    assert time.perf_counter() - sent[0] < 1 and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert result.interrupted and "could not be made" in result.problems[1]
    monkeypatch.setattr(Stalling, "stalls_at", 1000)
    whole = SKEWED.run(**options)["a"]
    assert result.draws and np.array_equal(result["a"], whole[:, : result.draws])
    assert np.array_equal(SKEWED.run(checkpoint=tmp_path / "c", **options)["a"], whole)


@pytest.mark.usefixtures("stalling")
def test_a_step_whose_state_cannot_be_saved_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(Stalling, "save", lambda _: threading.Event())
    with pytest.raises(ModelError, match="'stalling' keeps an object of type Event"):
        SKEWED.run(sampler="stalling", checkpoint=tmp_path / "c")
