"""Times the Python calls for interfaces.py, in the folder of its inputs. Prints lines of JSON."""

import json
import re
import time
from pathlib import Path

SETUP = "import numpy as np, polars as pl, ppl, ppl.api, ppl.bif, ppl.bound"
# Each runs after those above it, and may use the names that they set. Its peak of memory is
# that of the whole process, with what those have left in it.
CALLS = [
    "model = ppl.load('counts.ppl')",
    "long = ppl.compile(open('long.ppl').read())",
    "long.warnings",
    "ppl.bif.to_model('chain.bif')",
    "bound = model.bind(pl.read_csv('sales.csv'))",
    "bound.prior_warnings",
    "bound.plan()",
    "bound.explain().draw('graph.svg')",
    "bound.emit('llvm')",
    "point = np.zeros(bound.dimension)",
    "[bound.log_density_gradient(point) for _ in range(1000)]",
    "bound.constrain(np.tile(point, (1000, 1)))",
    "fit = bound.fit(seed=1)",
    "str(fit)",
    "fit['appeal'], fit.labels('appeal')",
    "fit.summary()",
    "fit.draws()",
    "fit.to_dict()",
    "fit.write('draws.parquet')",
    "fit.write('draws.csv')",
    "fit.write_summary('summary.csv')",
    "fit.save('python.fit')",
    "model.load_fit('python.fit')",
    "prediction = fit.predict('new_sales.csv', seed=1)",
    "prediction.table()",
    "prediction.to_dict()",
    "prediction['sales.units']",
    "fit.loo()",
    "ppl.compare(fit, ppl.load('pooled.ppl').fit('sales.csv', seed=1))",
    "fit.report('python.html')",
    "model.simulate('sales.csv', seed=1).write('from_python')",
    "[run.data for run in model.simulate('sales.csv', datasets=100, seed=1)]",
    "ppl.load('pooled.ppl').fit_by('region', 'regions.csv', seed=1)",
    "ppl.analyse_experiment('users.csv', arm='arm', seed=1).summary()",
    "ppl.run_tests('pooled.ppl', 'sales.csv')",
    "trained = ppl.load('learned.ppl').train('sales.csv', epochs=10, seed=1)",
    "trained.save('python.trained')",
    "ppl.load('learned.ppl').load_trained('python.trained').predict('new_sales.csv')",
    "fit.to_arviz()",
]


def peak_megabytes() -> float:
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def main() -> None:
    names: dict[str, object] = {}
    exec(SETUP, names)
    for call in CALLS:
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        wall, cpu = time.perf_counter(), time.process_time()
        exec(call, names)
        cost = [time.perf_counter() - wall, time.process_time() - cpu, peak_megabytes()]
        print(json.dumps([f"`{call}`", cost]), flush=True)


if __name__ == "__main__":
    main()
