"""nutpie on a PyMC model, with its own default length of warm-up."""

import contextlib
import functools
import sys
import time

import nutpie
import pymc
import pymc_models
from serving import chosen_model, serve

# PyTensor's loops are slow in Numba, both to compile and to run.
THROUGH_JAX = ("hmm", "volatility")


@functools.cache
def compiled():
    with pymc.Model() as model:
        chosen_model(pymc_models)()
    options = {"backend": "jax", "gradient_backend": "jax"} if sys.argv[1] in THROUGH_JAX else {}
    return nutpie.compile_pymc_model(model, **options)


def has_finished(sampler):
    with contextlib.suppress(TimeoutError):  # which is how nutpie 0.16 says no
        return sampler.is_finished
    return False


def prepare(**options):
    model = compiled()

    def sample():
        started = time.perf_counter()
        sampler = nutpie.sample(model, save_warmup=False, progress_bar=False, blocking=False, **options)
        while not has_finished(sampler):  # `wait` would add the conversion to xarray to the time
            time.sleep(0.001)
        seconds, trace = time.perf_counter() - started, sampler.wait()
        arrays = {name: array.to_numpy() for name, array in trace.posterior.data_vars.items()}
        return arrays, seconds, int(trace.sample_stats["diverging"].sum())

    return sample


if __name__ == "__main__":
    serve(prepare)
