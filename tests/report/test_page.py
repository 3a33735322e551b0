"""The report: what it says, that labels stay text, and how a browser shows it."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from support.commands import pplc

import ppl

EXAMPLES = Path(__file__).parents[2] / "examples"
LABELS = ["<script>x=1</script>", "</text><img src=x>", r"$\frac{$ & $5", '"]]><!--', "北\x07京"]
LABELLED = """# </pre><script>x=1</script>
dim Shop
dim Kind
data rows { shop: Shop, y: real, kind: Kind }
mu ~ Normal(0, 2)
a[Shop] ~ Normal(mu, 1)
sd ~ HalfNormal(1)
mix ~ Dirichlet(fill(1, Kind))
for r in rows { r.y ~ Normal(a[r.shop], sd); r.kind ~ Categorical(mix) }
let best = argmax(a)
check posterior.prob(a["<script>x=1</script>"] < 100) > 0.5"""
ONE_MEAN = "data rows { y: real }\nmu ~ Normal(0, %s)\nsd ~ HalfNormal(5)\nrows.y ~ Normal(mu, sd)"
NORMAL = np.random.default_rng(0).normal(3, 1, 200)


def words(html):
    return " ".join(unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", html, flags=re.S)).split())


def report(fit, folder):
    fit.report(folder / "report.html")
    return (folder / "report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def labelled():
    data = {"shop": LABELS * 8, "y": NORMAL[:40], "kind": np.repeat(LABELS, 8)}
    return ppl.compile(LABELLED, "<b>.ppl").fit(data, seed=1)


# The page allows no script, so a second page looks into it.
PROBE = """<iframe src="report.html" width="1000" height="800" onload="
const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
const outside = (inner, outer) => inner.left < outer.left - 2 || inner.right > outer.right + 2;
const box = element => element.getBoundingClientRect();
document.body.textContent = JSON.stringify({
  title: page.title,
  headings: all('h2').map(h => h.textContent),
  foreign: all('script, img, link, iframe, b:not(.tiles b)').length,
  broken: all('nav a').filter(a => !page.querySelector(a.hash)).length,
  heights: all('figure svg').map(svg => box(svg).height),
  labels: all('svg text').map(text => text.textContent),
  cut: all('svg text').filter(t => outside(box(t), box(t.closest('svg')))).map(t => t.textContent),
  scrolls: page.documentElement.scrollWidth > 1000,
  colour: getComputedStyle(page.querySelector('.callout strong')).color,
})"></iframe>"""


def test_in_a_browser(labelled, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    assert not re.search(r'(href|src)="(?!#|data:)', report(labelled, tmp_path))
    (tmp_path / "probe.html").write_text(PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, (tmp_path / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    found = json.loads(unescape(re.search(r"<body>(.*)</body>", shown, re.S)[1]))
    assert found["title"] == "<b>.ppl"
    sections = ["Verdict", "Estimates", "Fit to the data", "Priors", "Sampling", "Model"]
    assert found["headings"] == sections
    assert (found["foreign"], found["broken"], found["cut"], found["scrolls"]) == (0, 0, [], False)
    assert len(found["heights"]) == 7 and min(found["heights"]) > 100
    assert {f"a[{label}]".replace("\x07", r"\x07") for label in LABELS} <= set(found["labels"])
    assert found["colour"] == "rgb(26, 133, 82)"


def test_the_notebook_shows_labels_as_text(labelled):
    shown, model = labelled._repr_html_(), ppl.compile(LABELLED)._repr_html_()
    assert f"a[{LABELS[0]}]" in words(shown) and "passed" in words(shown)
    assert "<svg" in model and "mu ~ Normal(0, 2)" in words(model)
    assert "<script" not in shown + model and "<img" not in shown


def test_a_good_model_and_weak_priors_raise_no_alarm(tmp_path):
    text = words(report(ppl.compile(ONE_MEAN % 10).fit({"y": NORMAL}, seed=1), tmp_path))
    assert "reproduce the data? yes" in text and "priors matter? hardly" in text


def test_a_skew_that_the_model_lacks_and_a_tight_prior_are_named(tmp_path):
    text = words(report(ppl.compile(ONE_MEAN % 1).fit({"y": np.exp(NORMAL)}, seed=1), tmp_path))
    assert re.search(r"It misses the [\w, ]*skew[\w, ]* of rows.y", text)
    assert "the prior of mu pulls it down" in text


def test_divergences_are_placed(tmp_path):
    model = ppl.compile("""scale ~ LogNormal(0, 5)
    x ~ Flat()
    other ~ Normal(0, 1)
    factor logpdf(Normal(0, scale), x)""")
    fits = (model.fit(seed=seed, draws=1000, method="nuts") for seed in range(1, 30))
    # Whether a chain meets the neck at all is chance, which rounding decides anew on each CPU.
    fit = next(fit for fit in fits if fit.to_dict()["diagnostics"]["divergences"] >= 10)
    text = words(report(fit, tmp_path))
    assert "Do not trust these results" in text and "They gather where scale is low" in text


@pytest.mark.parametrize(
    ("name", "method", "expected"),
    [
        ("coin", None, ["computed exactly", "share of true"]),
        ("bayesian_network", None, ["computed exactly", "enumerate"]),
        ("logistic_regression", "map", ["approximate", "value at the mode"]),
        ("hierarchical", "laplace", ["approximate", "handling[airport]"]),
        ("kalman", None, ["in their own order", "days.gauge"]),
        ("outage", None, ["probes.received", "The probability that each is true"]),
    ],
)
def test_each_kind_of_fit(name, method, expected, tmp_path):
    data = EXAMPLES / name / "data"
    model = ppl.load(EXAMPLES / name / "model.ppl")
    fit = model.fit(data if data.exists() else None, seed=1, method=method, draws=200)
    text = words(report(fit, tmp_path))
    assert [part for part in expected if part not in text] == []
    assert not re.search(r"\bnan\b", text)


def test_an_observed_constant_and_an_improper_prior(tmp_path):
    fit = ppl.compile("mu ~ Flat()\nobserve 2 ~ Normal(mu, 1)\nlet gone = log(mu)").fit(seed=1)
    assert "not a number" in words(report(fit, tmp_path))


def test_a_long_array_leaves_the_page_small(tmp_path):
    fit = ppl.compile("dim N = 100000\nx[N] ~ Normal(0, 1)").fit(seed=1, chains=1, draws=30)
    html = report(fit, tmp_path)
    assert len(html) < 150_000 and "All 100,000" in html


def test_the_option_refuses_before_any_work(tmp_path):
    model = shutil.copy(EXAMPLES / "bayesian_network/model.ppl", tmp_path / "model.html")
    for path, code in ((model, "E0705"), (tmp_path / "a/b.html", "E0704"), ("a.pdf", "E0703")):
        assert code in pplc("run", model, "--report", path, status=2)
    pplc("run", model, "--report", tmp_path / "out.html")
    assert "<h1>model.html</h1>" in (tmp_path / "out.html").read_text("utf-8")


def test_a_program_and_a_decision(tmp_path):
    program = ppl.compile("""fn flips() {
      stop ~ Bernoulli(0.5)
      return if stop { 0 } else { 1 + flips() }
    }
    let n = flips()
    observe n < 3""").fit(seed=1, top=2)
    assert "Likeliest results" in words(report(program, tmp_path))
    assert "n" in program.to_arviz().posterior
    with pytest.raises(ppl.PplError, match="E0551"):
        program.loo()
    choice = ppl.compile("""dim Act = ["stay", "go"]
    gain ~ Bernoulli(0.75)
    decide act in Act
    utility if act == "go" { 4 * gain - 1 } else { 0 }""").fit(seed=1)
    assert "go 2 <- choose" in words(report(choice, tmp_path))
