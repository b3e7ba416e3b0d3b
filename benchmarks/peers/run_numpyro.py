"""NumPyro's NUTS in float64, with a chain on each of JAX's host devices."""

import sys
import time

import jax
import numpyro
import numpyro_models
from numpyro.infer import MCMC, NUTS, init_to_value
from serving import chosen_model, serve

WARMUP = 1000


def prepare(chains, draws, seed):
    numpyro.set_host_device_count(chains)
    numpyro.enable_x64()
    starts = {name: jax.numpy.array(value) for name, value in numpyro_models.STARTS.get(sys.argv[1], {}).items()}
    kernel = NUTS(chosen_model(numpyro_models), init_strategy=init_to_value(values=starts))

    def one_chain(key):
        run = MCMC(kernel, num_warmup=WARMUP, num_samples=draws, progress_bar=False)
        run.run(key)
        return run.get_samples(), run.get_extra_fields()["diverging"].sum()

    keys = jax.random.split(jax.random.PRNGKey(seed), chains)
    program = jax.pmap(one_chain).lower(keys).compile()  # MCMC alone would compile while the clock runs

    def sample():
        started = time.perf_counter()
        arrays, divergences = jax.block_until_ready(program(keys))
        return arrays, time.perf_counter() - started, sum(divergences.tolist())

    return sample


if __name__ == "__main__":
    serve(prepare)
