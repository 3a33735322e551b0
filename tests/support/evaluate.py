"""Running expressions of the language on native code, for tests.

Each keyword is a column: a sequence of floats, ints or bools, or one value for every row. In the
expression its name stands for one row's cell. `before` is model text that comes first.

    evaluate("logpdf(Normal(m, 1), x)", m=0.0, x=[0.5, 40.0])  # as reported values are computed
    value, slopes = differentiate("logpdf(Normal(m, 1), x)", ["m", "x"], m=0.0, x=[0.5, 40.0])
    draw("Gamma(2, 3)", 10_000)

Every call compiles a model, which takes some tens of milliseconds, so pass many rows at once.
"""

import numpy as np

import ppl

_TYPES = {"f": "real", "i": "int", "b": "bool"}


def _table(columns):
    """Files may not hold infinities or NaN, so those are written into the model."""
    arrays = np.broadcast_arrays(*(np.atleast_1d(values) for values in columns.values()))
    data, fields, lets = {}, [], []
    for name, values in zip(columns, arrays, strict=True):
        fields.append(f"{name}: {_TYPES[values.dtype.kind]}")
        data[name], cell = np.array(values), f"_row.{name}"
        if not np.isfinite(values).all():
            fields.append(f"{name}_kind: int")
            data[f"{name}_kind"] = np.select(
                [values == np.inf, values == -np.inf, values != values], [1, 2, 3]
            )
            data[name] = np.where(np.isfinite(values), values, 0.0)
            cell = f"match {cell}_kind {{ 1 => inf, 2 => -inf, 3 => inf - inf, _ => {cell} }}"
        lets.append(f"let {name} = {cell}")
    if not data:
        data, fields = {"unused": [0]}, ["unused: int"]
    return data, f"data _rows {{ {', '.join(fields)} }}", lets


def evaluate(expression, before="", **columns):
    """One value, or one array, for each row."""
    data, table, lets = _table(columns)
    source = "\n".join([before, table, "fn _of(_row) {", *lets, f"return {expression}", "}"])
    query = "[_of(r) for r in _rows]"
    fit = ppl.compile(source).fit(data, query=[query], chains=1, draws=1, seed=0)
    return next(v for v in fit.posterior.variables if v.name == query).draws[0, 0]


def differentiate(expression, names, before="", **columns):
    """The value for each row as a sampler computes it, and its derivatives by the named columns."""
    point = np.broadcast_arrays(*(np.atleast_1d(values) for values in columns.values()))
    point = dict(zip(columns, point, strict=True))
    rows = len(point[names[0]])
    fixed = {name: values for name, values in point.items() if name not in names}
    data, table, lets = _table({**fixed, "row_number": np.arange(rows)})
    # The derivative by a weight of 1 is the row's own value.
    unknowns = [f"_{name}[_rows] ~ Flat()" for name in [*names, "weight"]]
    lets += [f"let {name} = _{name}[_row]" for name in names]
    loop = ["for _row in _rows {", *lets, f"factor _weight[_row] * ({expression})", "}"]
    bound = ppl.compile("\n".join([before, table, *unknowns, *loop])).bind(data)
    x = np.concatenate([*(point[name] for name in names), np.ones(rows)])
    *slopes, value = bound.log_density_gradient(x)[1].reshape(-1, rows)
    return value, dict(zip(names, slopes, strict=True))


def draw(distribution, count, before="", seed=1):
    """Independent draws, along the first axis. Bools are 0 and 1, and labels their positions."""
    model = ppl.compile(f"{before}\nx ~ {distribution}")
    fit = model.fit(method="forward", chains=1, draws=count, seed=seed)
    return next(v for v in fit.posterior.variables if v.name == "x").draws[0]
