"""emcee's ensemble sampler (Foreman-Mackey et al. 2013) on a compiled density. It needs `pip install emcee`.

mcdsl run MODEL --plugin emcee_adapter.py --sampler emcee
"""

import emcee
import numpy as np

from mcdsl.plugin import Block, Floats, Option, PythonSampler, Sampler, Transition, hookimpl, whole_number


class Ensemble(Transition):
    """Each chain is an ensemble, whose walkers' paths are given out one after another.

    Interleaving the walkers would hide their autocorrelation from the diagnostics.
    """

    name = "emcee"
    description = "The affine-invariant ensemble sampler of emcee"
    options = (
        Option("walkers", "a whole number from 4", whole_number(4, 10**6), 16, "at least 2 a dimension are used"),
    )
    has_memory, warmup = True, 4000

    def __init__(self, block: Block, walkers: int) -> None:
        self.block, self.walkers = block, max(walkers, 2 * block.size)
        self.positions, self.waiting = None, []
        self.sampler = emcee.EnsembleSampler(self.walkers, block.size, block.logp_batch, vectorize=True)
        self.sampler.random_state = np.random.RandomState(block.random.integers(2**32)).get_state()

    def step(self, x: Floats) -> Floats:
        if self.positions is None:
            self.positions = x + 1e-3 * self.block.random.standard_normal((self.walkers, len(x)))
        if not self.waiting:
            self.sampler.reset()
            self.positions = self.sampler.run_mcmc(self.positions, 100, thin_by=3, skip_initial_state_check=True).coords
            self.waiting = list(self.sampler.get_chain().swapaxes(0, 1).reshape(-1, len(x)))
        return self.waiting.pop()

    def save(self) -> tuple[Floats | None, list[Floats], tuple[object, ...]]:
        return self.positions, self.waiting, self.sampler.random_state

    def restore(self, saved: tuple[Floats | None, list[Floats], tuple[object, ...]]) -> None:
        self.positions, self.waiting, self.sampler.random_state = saved


@hookimpl
def mcdsl_samplers() -> list[Sampler]:
    return [PythonSampler(Ensemble)]
