import dataclasses
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scipy import stats

import mcdsl
from mcdsl.errors import ModelError
from mcdsl.inference import runner
from mcdsl.results import check_output, export

LABELS = ["007", "<script>", "=1+1", "Zoë/a", "nu\0l", "人口"]
STORED = [label.replace("\0", r"\x00") for label in LABELS]
GROUPED = """
mu ~ Normal(0, 5)
sigma ~ HalfNormal(2)
效应[levels(g)] ~ Normal(mu, 1)
y ~ Normal(效应[g], sigma)
"""
EVERYTHING = ["log_likelihood", "posterior_predictive", "prior"]
Y = np.random.default_rng(0).normal(size=30)
Y[[2, 17]] = np.nan
SEEN = np.flatnonzero(~np.isnan(Y))
DATA = {"y": Y, "g": LABELS * 5}


def run(text, data=None, **options):
    return mcdsl.Model.from_string(text).run(data, **{"seed": 5, "draws": 300, "warmup": 300} | options)


def through_netcdf(result, folder, include=()):
    result.write(folder / "fit.nc", include)
    return az.from_netcdf(folder / "fit.nc")


def read_table(path):
    if path.suffix == ".csv":
        return pyarrow.csv.read_csv(path).to_pandas()
    return pq.read_table(path).to_pandas()


@pytest.fixture(scope="module")
def grouped():
    return run(GROUPED, DATA, sampler="nuts", save_warmup=True, predict={"g": ["007", "new"]})


@pytest.fixture(scope="module")
def data(grouped, tmp_path_factory):
    return through_netcdf(grouped, tmp_path_factory.mktemp("netcdf"), EVERYTHING)


def test_arviz_agrees_with_our_summary(grouped, data):
    found = {
        "mean": data.posterior["效应"].mean(["chain", "draw"]),
        "r_hat": az.rhat(data)["效应"],
        "ess_bulk": az.ess(data, method="bulk")["效应"],
        "ess_tail": az.ess(data, method="tail", prob=(0.05, 0.95))["效应"],
    }
    for key, values in found.items():
        np.testing.assert_allclose(values, [grouped.summary()[f"效应[{label}]"][key] for label in LABELS], rtol=1e-6)
    assert data.posterior["效应_dim_0"].values.tolist() == STORED
    assert (data.attrs["seed"], data.attrs["converged"]) == (5, grouped.converged)


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_only_observed_cells_have_a_likelihood(grouped, data):
    means = grouped["效应"][:, :, SEEN % 6]
    expected = stats.norm.logpdf(Y[SEEN], means, grouped["sigma"][:, :, None])
    np.testing.assert_allclose(data.log_likelihood["y"], expected)
    np.testing.assert_array_equal(data.observed_data["y"], Y[SEEN])
    for group in "observed_data", "log_likelihood", "posterior_predictive", "prior_predictive":
        np.testing.assert_array_equal(data[group]["y_dim_0"], SEEN + 1)
    assert data.posterior["y_dim_0"].values.tolist() == data.prior["y_dim_0"].values.tolist() == [3, 18]
    assert az.loo(data).n_data_points == len(SEEN)


def test_arviz_draws_a_predictive_check(data):
    import matplotlib.pyplot as plt

    if az.__version__.startswith("0."):
        az.plot_ppc(data, num_pp_samples=3, mean=False, ax=plt.Figure().subplots())
    else:
        az.plot_ppc_dist(data, num_samples=3, backend="none")


def test_sampler_statistics(grouped, data):
    found, mu, sigma, effects = data.sample_stats, grouped["mu"], grouped["sigma"], grouped["效应"]
    assert (found["diverging"].dtype, found["n_steps"].dtype) == (bool, np.int64)
    np.testing.assert_array_equal(np.isnan(found["energy"]), found["n_steps"] == 0)
    density = stats.norm.logpdf(mu, 0, 5) + stats.halfnorm.logpdf(sigma, 0, 2)
    density += stats.norm.logpdf(effects, mu[:, :, None]).sum(axis=2)
    density += stats.norm.logpdf(grouped["y"], np.tile(effects, 5), sigma[:, :, None]).sum(axis=2)
    np.testing.assert_allclose(found["lp"], density)


def test_predictions_and_warmup(grouped, data):
    assert data.predictions["效应_dim_0"].values.tolist() == ["new"]
    np.testing.assert_array_equal(data.predictions["y"], grouped.predictions["y"])
    assert data.warmup_posterior["mu"].shape == (4, 301)


def test_to_arviz_is_what_the_file_holds(grouped, data):
    direct = grouped.to_arviz("log_likelihood")
    for group in "posterior", "sample_stats", "observed_data", "log_likelihood":
        assert direct[group].equals(data[group])


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_table_reads_back_exactly(suffix, grouped, tmp_path):
    grouped.write(path := tmp_path / f"draws{suffix}", EVERYTHING[:2])
    table = read_table(path)
    assert table[["chain", "draw"]].values.tolist() == [[c, d] for c in range(1, 5) for d in range(1, 301)]
    assert table["draw"].dtype == np.int64 and "log_likelihood.y[3]" not in table
    np.testing.assert_array_equal(table[[f"效应[{label}]" for label in STORED]], grouped["效应"].reshape(-1, 6))
    np.testing.assert_array_equal(table["log_likelihood.y[4]"], grouped.log_likelihood()["y[4]"].ravel())
    np.testing.assert_array_equal(table["posterior_predictive.y[4]"], grouped.posterior_predictive()["y[4]"].ravel())
    np.testing.assert_array_equal(table["predictions.y[2]"], grouped.predictions["y[2]"].ravel())


def test_groups_known_at_fewer_draws_stay_in_line(monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "_MOST_UNREPORTED_DRAWS", 600)
    monkeypatch.setattr(export, "CSV_BLOCK_VALUES", 404)
    result = run("m ~ Normal(0, 1)\nother ~ Normal(0, 1)\ny ~ Normal(m, 1)", {"y": [1.0, 2.0]}, only="m", draws=1201)
    assert result.fit.stride == 4
    expected = stats.norm.logpdf(2, result["m"])
    data = through_netcdf(result, tmp_path, EVERYTHING)
    np.testing.assert_allclose(data.log_likelihood["y"][:, :, 1], expected[:, data.log_likelihood["draw"]])
    assert np.isfinite(data.sample_stats["lp"][0]).sum() == 301 and list(data.prior.data_vars) == ["m"]
    assert data.prior_predictive["y"].shape[2] == 2
    result.write(tmp_path / "draws.csv", ["log_likelihood"])
    expected[:, np.arange(1201) % 4 > 0] = np.nan
    np.testing.assert_allclose(read_table(tmp_path / "draws.csv")["log_likelihood.y[2]"], expected.ravel())


def test_awkward_names_and_scattered_cells(tmp_path):
    text = """
    chain ~ Normal(0, 1)
    lp ~ Exponential(1)
    draw[1:2] ~ Poisson(3)
    draw__dim_0 ~ Normal(0, 1)
    y ~ Poisson(lp)
    """
    result = run(text, {"y": [[1, np.nan], [3, 4]]}, seed=2**63 - 1)
    data = through_netcdf(result, tmp_path, ["log_likelihood"])
    for stored, name in {"chain_": "chain", "lp": "lp", "draw_": "draw", "draw__dim_0": "draw__dim_0"}.items():
        np.testing.assert_array_equal(data.posterior[stored], result[name])
    assert data.posterior["draw_"].dtype == data.observed_data["y"].dtype == np.int64
    assert data.log_likelihood["y_cell"].values.tolist() == ["1,1", "2,1", "2,2"]
    assert data.attrs["seed"] == 2**63 - 1


@pytest.mark.parametrize("draws", [0, 1])
def test_an_interrupted_run(draws, tmp_path):
    whole = run("m ~ Normal(0, 1)\ny ~ Normal(m, 1)", {"y": 1.0})
    quantities = [dataclasses.replace(each, draws=each.draws[:, :draws]) for each in whole.quantities]
    fit = dataclasses.replace(whole.fit, quantities=quantities)
    result = dataclasses.replace(whole, quantities=quantities, fit=fit, draws=draws, interrupted=True)
    data = through_netcdf(result, tmp_path, ["log_likelihood"])
    assert data.observed_data["y"].shape == (1,)
    assert data.posterior["m"].shape == (4, draws) and "interrupted" in data.attrs["problems"]
    result.write(tmp_path / "draws.parquet", ["log_likelihood"])
    assert len(read_table(tmp_path / "draws.parquet")) == 4 * draws


def test_a_model_of_constants_alone(tmp_path):
    result = run("t = [1, 2] / 4")
    assert through_netcdf(result, tmp_path).constant_data["t"].values.tolist() == [0.25, 0.5]
    result.write(tmp_path / "draws.parquet")
    assert list(read_table(tmp_path / "draws.parquet")) == ["chain", "draw"]


def test_a_model_of_a_chain_alone(tmp_path):
    result = mcdsl.Model.from_file(Path(__file__).parents[2] / "examples" / "pagerank.mc").run()
    [(name, report)] = result.markov.items()
    stored = through_netcdf(result, tmp_path).constant_data[f"{name}.stationary"]
    np.testing.assert_array_equal(stored, report.stationary)
    assert stored[stored.dims[1]].values.tolist() == report.states


@pytest.mark.parametrize(
    ("name", "include", "absent", "cause"),
    [
        ("a.nc", ["loglikelihood"], "", "did you mean 'log_likelihood'"),
        ("a.csv", ["prior"], "", "cannot include the prior"),
        ("a.parquet", [], "pyarrow", r"needs pyarrow\n.*\[parquet\]"),
        ("a.nc", [], "h5py", r"needs h5py\n.*\[arviz\]"),
    ],
)
def test_refusals_need_no_run(name, include, absent, cause, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(ModelError, match=cause):
        check_output(tmp_path / name, [], include)


def test_checks_import_no_writer(tmp_path):
    code = """
import sys
from mcdsl.results import check_output, comparison
check_output("a.nc"), check_output("a.parquet"), comparison.check_available()
print({"arviz", "xarray", "h5py", "pyarrow", "pandas"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path).strip() == "set()"
