"""Trials of one random input each. Any outcome but a right answer or a `PplError` is a fault.

Each takes a seed and a function that is shown the input, and yields what it did.
"""

import contextlib
import functools
import gzip
import json
import random
import re
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from support import excesses, mutations
from support.programs import random_case
from support.programs_checks import WIDTHS, compiling, cutting, density_of
from support.random_models import RandomModel, assert_agrees

import ppl
from ppl.bif import to_model
from ppl.diagnostics import Source
from ppl.inference import importance
from ppl.planning.requests import APPROXIMATIONS, METHODS
from ppl.programs import weighting
from ppl.syntax.formatter import format_source

_ROOT = Path(__file__).parents[2]
_NETWORK = """network garden { property "by; nobody" ; }
variable wet { type discrete [ 2 ] { no, yes }; }
variable rain { type discrete [ 2 ] { yes, no }; } // a comment
variable "hose" { type discrete [ 3 ] { off, <5, very high }; }
probability ( rain ) { table 0.2, 0.8; }
probability ( hose | rain ) {
  (yes) 1, 0, 0;
  default 0.5, 0.3, 2e-1;
}
probability ( wet | rain, hose ) { table 0.1, 0.2, 0.3, 1, 0.6, 0.25, 0.9, 0.8, 0.7, 0, 0.4, 0.75; }
"""
_ASKED = """dim G = ["a", "b"]
data size: int = 3
dim K = size
g ~ Categorical(["a": 0.3, "b": 0.7])
on[K] ~ Bernoulli(0.4)
n ~ Binomial(4, if g == "a" { 0.2 } else { 0.6 })
p[G] ~ Beta(2, 2)
fn twice(x) { return 2 * x }
"""
_QUESTIONS = [
    *('g == "a"', "on[1] or not on[2]", "sum(on[k] for k in K where k < n) >= 1", "n % 2 == 0"),
    *('p["a"] > p[g] / 2', "any([on[k] for k in 0..2])", "twice(n) // 3 != 1", "on[n % size]"),
    *("match (on[0], n) { (true, 1) => true, _ => p[g] < 0.9 }", "logpdf(Poisson(2), n) < -1"),
]
_SHORT = {"chains": 2, "draws": 40, "warmup": 40, "threads": 1}


@functools.cache
def _models():
    """The examples, and the models in the manual."""
    texts = [path.read_text("utf-8") for path in sorted(_ROOT.glob("examples/*/*.ppl"))]
    for page in sorted(_ROOT.glob("docs/*.md")):
        texts += re.findall(r"^```ppl\n(.+?)^```", page.read_text("utf-8"), re.M | re.S)
    return [re.sub(r"^#.*\n", "", text, flags=re.M) for text in texts]


def _attempt(what, action):
    """Gives the result, or None after a refusal."""
    try:
        result = action()
    except ppl.PplError as refusal:
        assert str(refusal)
        yield f"{what} refused"
        return None
    yield what
    return result


def _shown(result):
    json.dumps(result.to_dict(), allow_nan=False)
    assert str(result)
    return result


def text(seed, show):
    """A damaged model is formatted, checked, and planned on made-up data."""
    rng = random.Random(seed)
    source = mutations.damaged(rng.choice(_models()), rng.choice(_models()), rng)
    show(source)
    if neat := (yield from _attempt("fmt", lambda: format_source(Source("model", source)))):
        assert format_source(Source("model", neat)) == neat
    if model := (yield from _attempt("check", lambda: ppl.compile(source))):
        assert all(map(str, model.warnings))
        if seed % 3 == 0:
            with compiling(1):
                yield from _attempt("explain", lambda: str(model.explain()))


def story(seed, show):
    """A damaged model that still checks is fitted to data that it simulates."""
    rng, model = random.Random(seed), None
    while not model:
        source = mutations.damaged(rng.choice(_models()), rng.choice(_models()), rng)
        with contextlib.suppress(ppl.PplError):
            model = ppl.compile(source)
    show(source)
    with _varied_code(rng):
        data = None
        if model.schema.tables:
            made = functools.partial(
                model.simulate, rows=rng.choice([1, 2, 9]), seed=seed, threads=1
            )
            data = yield from _attempt("simulate", lambda: made().data)
        run = functools.partial(model.fit, data, seed=seed, **_SHORT)
        if fit := (yield from _attempt("fit", lambda: _shown(run()))):
            yield from _attempt("predict", lambda: _shown(fit.predict(rows=2, seed=seed)))
            yield from _attempt("loo", lambda: _shown(fit.loo()))


def network(seed, show):
    """What a damaged BIF file is imported as must be a valid model."""
    rng = random.Random(seed)
    content = mutations.damaged(_NETWORK, _NETWORK, rng).encode()
    show(content)
    if seed % 10 == 0:
        content = bytearray(gzip.compress(content, mtime=0))
        content[rng.randrange(len(content))] = rng.randrange(256)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "garden.bif" + ".gz" * (seed % 10 == 0))
        path.write_bytes(content)
        if source := (yield from _attempt("import", lambda: to_model(path))):
            ppl.compile(source)


def question(seed, show):
    """A damaged `--given` or `--query`."""
    rng = random.Random(seed)
    asked = {rng.choice(["given", "query"]): mutations.damaged(rng.choice(_QUESTIONS), _ASKED, rng)}
    show(asked)
    with compiling(1):
        fit = functools.partial(ppl.compile(_ASKED).fit, seed=seed, **asked, **_SHORT)
        yield from _attempt("fit", lambda: _shown(fit()))


@contextlib.contextmanager
def _varied_code(rng):
    with (
        compiling(rng.choice(WIDTHS)),
        cutting() if rng.random() < 0.6 else contextlib.nullcontext(),
        mock.patch.object(weighting, "MOST_STEPS", weighting.MOST_STEPS // 200),
        mock.patch.object(importance, "MAX_PROPOSALS", 2**18),
    ):
        yield


def _extreme(case, rng):
    """The source and the data, of which one may have extreme numbers."""
    source, data, choice = case.source, case.data, rng.random()
    if choice < 0.3:
        source = mutations.with_extreme_number(source, rng)
    elif choice < 0.7:
        data = mutations.with_extreme_cells(data, rng)
    return source, data


def density(seed, show):
    """A density and its gradient at extreme points, which must leave no trace on later calls."""
    rng = random.Random(seed)
    source, data = _extreme(random_case(seed), rng)
    show(source, data)
    with _varied_code(rng):
        build = functools.partial(density_of, source, data, recentring=seed % 2 == 0)
        if target := (yield from _attempt("density", build)):
            yield from _attempt("extreme points", lambda: _visit_extremes(target, rng))


def _visit_extremes(target, rng):
    workspace = target.new_workspace()
    x = np.array([rng.gauss(0, 1) for _ in range(target.dimension)])
    before = target.kernel.run(x, workspace)
    for _ in range(20):
        target.kernel.run(mutations.extreme_point(target.dimension, rng), workspace)
    np.testing.assert_equal(target.kernel.run(x, workspace), before)


def workflow(seed, show):
    """Short runs of a program with extreme numbers: fits, simulation, prediction and LOO."""
    rng = random.Random(seed)
    source, data = _extreme(random_case(seed) if seed % 2 else RandomModel(seed), rng)
    methods = [None, rng.choice([*METHODS, *APPROXIMATIONS])]
    show(source, data, methods)
    with _varied_code(rng):
        model = yield from _attempt("check", lambda: ppl.compile(source))
        if not model or not (bound := (yield from _attempt("bind", lambda: model.bind(data)))):
            return
        for method in methods:
            run = functools.partial(bound.fit, method=method, seed=seed, **_SHORT)
            if fit := (yield from _attempt("fit", lambda run=run: _shown(run()))):
                yield from _go_on(fit, data, seed)
        yield from _attempt("simulate", lambda: model.simulate(data, seed=seed, threads=1).data)


def _go_on(fit, data, seed):
    observed = [name for name in data["rows"] if name.startswith("y")]
    new = {"rows": {name: cells for name, cells in data["rows"].items() if name not in observed}}
    yield from _attempt("predict", lambda: _shown(fit.predict(new, seed=seed)))
    yield from _attempt("loo", lambda: _shown(fit.loo()))


def sweeps(seed, show):
    """Sweeps whose loops are all cut into parts give the same draws whoever runs the parts."""
    rng = random.Random(seed)
    source, data = _extreme(RandomModel(seed), rng)
    method = rng.choice(["gibbs", "gibbs", "slice"])
    show(source, data, method)
    with compiling(rng.choice(WIDTHS)), cutting():
        options = _SHORT | {"method": method, "seed": seed, "chains": 1}
        if alone := (yield from _attempt("fit", lambda: ppl.compile(source).fit(data, **options))):
            helped = ppl.compile(source).fit(data, **options | {"threads": 2})
            for pair in zip(alone.posterior.variables, helped.posterior.variables, strict=True):
                np.testing.assert_array_equal(*(variable.draws for variable in pair))


def agreement(seed, show):
    """Whatever a method vouches for must be what brute force gives."""
    rng, model = random.Random(seed), RandomModel(seed)
    methods = rng.sample([*METHODS, *APPROXIMATIONS], 4)
    show(model.source, model.data, methods)
    with _varied_code(rng):
        bound = ppl.compile(model.source).bind(model.data)
        for method in methods:
            run = functools.partial(bound.fit, method=method, seed=seed, threads=1)
            fit = yield from _attempt(method, run)
            if fit and fit.ok and not fit.approximate:
                show(method)
                assert_agrees(fit, model)
                yield "agreed"


def limit(seed, show):
    """Input far beyond a limit is refused, with the code that the manual gives."""
    name, (code, action) = list(excesses.CASES.items())[seed]
    show(name)
    with tempfile.TemporaryDirectory() as folder:
        try:
            action(Path(folder))
        except ppl.PplError as refusal:
            assert refusal.diagnostics[0].code == code, f"{name}: {refusal}"[:600]
        else:
            raise AssertionError(f"{name} is accepted")
    yield "refused"


TRIALS = {
    trial.__name__: trial
    for trial in (text, story, network, question, density, workflow, sweeps, agreement, limit)
}
