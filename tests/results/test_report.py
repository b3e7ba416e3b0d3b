import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

import mcdsl
from mcdsl.cli import main
from mcdsl.results import plots, report
from mcdsl.results.report import tables

EXAMPLES = Path(__file__).parents[2] / "examples"
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]

LABELS = [
    "<script>document.title='ran'</script>",
    "\"><img src=data:, onerror=document.title='ran'>",
    "</th></table></style><b>&amp; $x^$",
    "北京 São Tomé",
]
MODEL = """# </pre><script>document.title='ran'</script>
a[levels(town)] ~ Normal(0, 10)
y ~ Normal(a[town], 1)
"""
LONG = "a[1:30] ~ Normal(0, 1)\nb[1:30] ~ Normal(5, 1)"


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private_folder")
    (folder / "towns & co.mc").write_text(MODEL, encoding="utf-8")
    with open(folder / "towns.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["town", "y"], *([label, n + 0.918273] for n, label in enumerate(LABELS * 2))])
    result = mcdsl.run(folder / "towns & co.mc", folder / "towns.csv", seed=1)
    result.warnings.append(f"{folder / 'towns.csv'} has {LABELS[0]}")
    result.report(folder / "report.html", command=f"mcdsl run {LABELS[1]}")
    return result, folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # as which Chromium cannot start in its sandbox
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER, args=QUIET, chromium_sandbox=not is_root)


@pytest.fixture
def without_plots(monkeypatch):
    monkeypatch.setattr(plots, "suited", lambda result: [])


def read(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def cells(table):
    return [[cell.text for cell in row.find_all(["th", "td"])] for row in table.select("tbody tr")]


@pytest.mark.parametrize("ignore_policy", [False, True], ids=["as it is", "by escaping alone"])
def test_in_a_browser(browser, labelled, ignore_policy):
    result, path = labelled
    page = browser.new_page(offline=True, bypass_csp=ignore_policy, viewport={"width": 360, "height": 740})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:image/png")] == [path.as_uri()] and not complaints
    assert page.title() == "towns & co.mc: mcdsl report" and page.locator("script, b, [onerror]").count() == 0
    assert sorted(page.locator("#estimates tbody th").all_inner_texts()) == sorted(f"a[{each}]" for each in LABELS)
    assert page.inner_text("#model pre") == MODEL.strip() and LABELS[0] in page.inner_text(".verdict")
    decoded = page.evaluate("Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))")
    assert len(decoded) == len(plots.suited(result)) and all(decoded)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_policy_would_stop_a_script_that_got_in(browser, labelled, tmp_path):
    path = tmp_path / "altered.html"
    path.write_bytes(labelled[1].read_bytes().replace(b"<h1>", f"{LABELS[0]}<h1>".encode()))
    titles = []
    for ignore_policy in (True, False):
        page = browser.new_page(offline=True, bypass_csp=ignore_policy)
        page.goto(path.as_uri())
        titles.append(page.title())
    assert titles == ["ran", "towns & co.mc: mcdsl report"]


def test_the_page_describes_the_data_without_giving_them_away(labelled):
    page = read(labelled[1])
    expected = [["town", "given", "8 labels", "towns.csv"], ["y", "observed", "8 numbers", "towns.csv"]]
    assert sorted(cells(page.find(id="data"))) == expected
    assert "private_folder" not in page.text and "918273" not in page.text
    assert all(image["alt"] for image in page.find_all("img"))


def test_the_figures_are_those_of_the_terminal(labelled):
    result, path = labelled
    printed = [line.split()[-9:] for line in str(result.summary()).splitlines()[1:]]
    assert [row[1:10] for row in cells(read(path).find(id="estimates"))] == printed


@pytest.mark.usefixtures("without_plots")
def test_the_command_shown_repeats_a_run_that_did_not_converge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "coin.mc", tmp_path)
    command, pages = "mcdsl run coin.mc --sampler mh --draws 30 --report r.html", []
    for _ in range(2):
        assert main(command.split()[1:]) == 3
        pages.append(read(tmp_path / "r.html"))
        command = pages[-1].select_one("#repeating pre").text
    assert command.count("--seed") == 1 and pages[0].find(id="estimates") == pages[1].find(id="estimates")
    verdict = pages[0].select_one(".verdict.bad").text
    assert "did not converge" in verdict and "too few effective draws" in verdict
    assert cells(pages[0].find(id="estimates"))[0][0] == "!theta"
    assert f"numpy {np.__version__}" in pages[0].find(id="repeating").text


@pytest.mark.usefixtures("without_plots")
def test_long_arrays_are_folded_up_to_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MOST_FOLDED", 40)
    result = mcdsl.Model.from_string(LONG).run(seed=1, prior=True)
    result.predictions = mcdsl.results.Draws(result.quantities)
    result.report(tmp_path / "r.html")
    page = read(tmp_path / "r.html")
    for section in (page.find(id="estimates"), page.find(id="predictions")):
        titles = [each.text for each in section.find_all("summary")]
        assert titles == ["All 30 elements of a", "The first 10 of the 30 elements of b"]
        assert [len(cells(table)) for table in section.find_all("table")] == [18, 30, 10]
    assert cells(page.find(id="estimates")) == cells(page.find(id="predictions"))


def test_a_plot_that_does_not_suit_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "suited", lambda result: ["trace", "diagram"])
    mcdsl.run(EXAMPLES / "queue.mc").report(tmp_path / "r.html")
    page = read(tmp_path / "r.html")
    assert [image["alt"].partition(".")[0] for image in page.find_all("img")] == ["State diagram"]
    assert "Nothing needed sampling" in page.text and "stationary" in page.find(id="computed").text


@pytest.mark.usefixtures("without_plots")
def test_data_from_the_model_and_from_settings(tmp_path):
    model = mcdsl.Model.from_string("m ~ Normal(0, sum(X))\ny ~ Normal(m, 1)\nobserve y = [1, NA, 3]")
    model.run(set={"X": np.ones((2, 3))}, seed=1).report(tmp_path / "r.html")
    expected = [["y", "observed", "3 numbers, 1 missing", "the model"], ["X", "given", "2 × 3 numbers", "--set"]]
    assert cells(read(tmp_path / "r.html").find(id="data")) == expected


@pytest.mark.parametrize(("name", "cause"), [("r.pdf", "must end in .html"), ("absent/r.html", "does not exist")])
def test_bad_paths(tmp_path, name, cause):
    with pytest.raises(mcdsl.ModelError, match=cause):
        report.check(tmp_path / name)


def test_notebooks_show_labels_as_text(labelled):
    result, _ = labelled
    for shown in (result, result.summary()):
        fragment = BeautifulSoup(shown._repr_html_(), "html.parser")
        assert not fragment.find(["script", "img", "b"])
        assert {row[0] for row in cells(fragment.select_one(".figures"))} == {f"a[{label}]" for label in LABELS}


def test_displays_load_no_heavy_library():
    script = (
        "import sys, mcdsl; from mcdsl.results import text; result = mcdsl.run(sys.argv[1]);"
        "result._repr_html_(), result.summary()._repr_html_(), text.report(result, text.Terminal(80, True));"
        "assert not {'matplotlib', 'pandas', 'rich'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, EXAMPLES / "coin.mc"], check=True)
