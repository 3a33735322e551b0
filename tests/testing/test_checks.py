"""`pplc test`: checks near their bounds, statuses, JUnit and baselines."""

import json
from xml.etree import ElementTree

import pytest
from support.commands import pplc

import ppl
from ppl.testing import baseline
from ppl.testing.suite import run_tests

# The posterior of x is Normal(1, sqrt(1 / 2)).
NORMAL = "x ~ Normal(0, 1)\nobserve 2 ~ Normal(x, 1)\n"
MANY = """
dim K = 150
data shift: real = 0
scale ~ LogNormal(0, 0.3)
x[K] ~ StudentT(3, [k / 50 + (k == 7) * shift for k in K], scale)
for k in K { observe k / 50 ~ Normal(x[k], 2) }
let far = x[0] > 4.5
let vast = exp(2 * x[1])
count ~ Poisson(scale)
"""
MIXTURE = """
dim K = 2
centre[K] ~ Normal(0, 5)
for y in [-4.1, -3.9, -4.0, -4.2, 3.9, 4.1, 4.0, 3.8] {
  z ~ Categorical(fill(1, K))
  observe y ~ Normal(centre[z], 0.5)
}
let gap = centre[1] - centre[0]
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, name="model.ppl"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def outcomes(path, **options):
    return [case.outcome for case in run_tests(path, **options).models[0].cases]


@pytest.mark.parametrize("seed", range(3))
def test_a_close_check_draws_more_and_one_on_its_bound_stays_undecided(seed, saved):
    checks = {
        "posterior.prob(x > 1) > 0.5": "undecided",
        "posterior.mean(2 * x) > 2": "undecided",
        "posterior.sd(2 * x) > sqrt(2)": "undecided",
        "posterior.quantile(2 * x, 0.5) < 2": "undecided",
        "prior.mean(x) > 0": "undecided",
        "abs(posterior.mean(2 * x) - 2) < 0.002": "undecided",
        "posterior.prob(x > 1) > 0.49": "passed",
        "posterior.prob(x > 1) > 0.51": "failed",
        "posterior.quantile(2 * x, 0.5) > 1.96": "passed",
        "prior.sd(x) > 1.015": "failed",
        "posterior.prob(x < 20) == 1": "passed",
        # This mean is known exactly.
        "posterior.mean(x) > 0.99999": "passed",
    }
    model = saved(NORMAL + "\n".join(f"check {text}" for text in checks))
    assert outcomes(model, seed=seed) == ["passed", *checks.values()]


def test_a_network_decides_a_check_exactly():
    source = "a ~ Bernoulli(0.5001)\nb ~ Bernoulli(0.3)\nobserve b\ncheck posterior.prob(a) > 0.5"
    (check,) = ppl.compile(source).fit(seed=1).posterior.checks
    assert (check.passed, check.decided) == (True, True)
    assert list(check.statistics.values()) == pytest.approx([0.5001])


def test_statuses_and_junit(saved, tmp_path):
    report = tmp_path / "junit.xml"
    close = saved(NORMAL + "check posterior.prob(x > 1) > 0.5", "close<&\x01.ppl")
    pplc("test", close, "--max-draws", 1000)
    pplc("test", close, "--max-draws", 1000, "--strict", status=1)
    short = saved(MANY + "check posterior.mean(scale) > 9", "short.txt")
    assert "skipped" in pplc("test", short, "--draws", 20, status=3)
    saved("data t { y: real }\nm ~ Normal(0, 9)\nt.y ~ Normal(m, 1)\ncheck posterior.mean(m) > 9")
    saved("y\n1\n2\n", "data.csv")
    saved("fn half(x) { return x / 2 }", "library.ppl")
    pplc("test", tmp_path, "--max-draws", 1000, status=1)
    saved("x ~ Nromal(0, 1)", "broken.ppl")
    pplc("test", tmp_path, "--max-draws", 1000, "--junit", report, status=2)
    root = ElementTree.parse(report).getroot()
    counts = [root.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == ["6", "1", "1", "2"]
    assert "Nromal" in root.find(".//error").text
    assert "E0705" in pplc("test", close, "--junit", tmp_path / "data.csv", status=2)


def test_a_baseline_of_many_variables_holds_across_seeds_and_sees_one_move(saved, tmp_path):
    model, recorded = saved(MANY), tmp_path / "baseline.json"
    pplc("test", model, "--baseline", recorded, "--record")
    old = baseline.Baseline(recorded, recording=False).recorded(model, is_alone=False)
    bound = ppl.load(model).bind()
    for seed in range(2, 6):
        assert baseline.moves(old, baseline.summaries(bound.fit(seed=seed))) == []
    text = pplc("test", model, "--baseline", recorded, "--set", "shift=0.5", "--json", status=1)
    assert json.loads(text)["models"][str(model)]["tests"][-1]["moved"] == ["x[7]"]


def test_exact_answers_are_compared_exactly_and_with_sampled_ones(saved, tmp_path):
    options = {"baseline": tmp_path / "baseline.json"}
    run_tests(saved(NORMAL), record=True, **options)
    assert outcomes(saved(NORMAL), method="nuts", **options) == ["passed", "passed"]
    assert outcomes(saved(NORMAL.replace("2", "2.001")), **options) == ["passed", "failed"]
    wider = "x ~ Normal(1, 0.9)"
    assert outcomes(saved(wider), method="nuts", **options) == ["passed", "failed"]
    assert outcomes(saved(NORMAL.replace("x", "y")), **options) == ["passed", "failed"]


def test_a_mode_can_be_recorded(saved, tmp_path):
    options = {"baseline": tmp_path / "baseline.json", "method": "map"}
    source = "x ~ Gamma(3, 1)\nobserve 2 ~ StudentT(4, x, 1)"
    run_tests(saved(source), record=True, **options)
    assert outcomes(saved(source), seed=2, **options) == ["passed", "passed"]
    assert outcomes(saved(source.replace("2", "2.1")), **options) == ["passed", "failed"]


def test_a_recursive_program_can_be_recorded(saved, tmp_path):
    options = {"baseline": tmp_path / "baseline.json"}
    source = "fn f() { on ~ Bernoulli(0.5); return if on { 1 + f() } else { 0 } }\nlet n = f()"
    run_tests(saved(source), record=True, **options)
    assert outcomes(saved(source), seed=2, **options) == ["passed", "passed"]
    assert outcomes(saved(source.replace("0.5", "0.6")), **options) == ["passed", "failed"]


def test_switched_labels_are_no_move(saved, tmp_path):
    options = {"baseline": tmp_path / "baseline.json", "chains": 1, "method": "nuts"}
    run_tests(saved(MIXTURE), record=True, **options)
    for seed in range(2, 6):
        assert outcomes(saved(MIXTURE), seed=seed, **options) == ["passed", "passed"]
    assert outcomes(saved(MIXTURE.replace("3.8", "4.8")), **options) == ["passed", "failed"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"y": [1, 2]}', "not a baseline"),
        ('{"format": "pplc baseline", "version": 2}', "its version"),
        ('{"format": "pplc baseline", "version": 1, "models": {"m": {"x": {}}}}', "damaged"),
    ],
)
def test_another_file_is_never_recorded_over(content, expected, saved):
    other = saved(content, "other.json")
    assert expected in pplc("test", saved(NORMAL), "--baseline", other, "--record", status=2)
    assert other.read_text() == content
