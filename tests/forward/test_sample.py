import numpy as np

import ppl
from ppl.inference import sample as samples


def test_draws_that_come_in_pieces_are_the_same_though_later_ones_need_more_bytes(monkeypatch):
    model = ppl.compile("x ~ Normal(0, 1)\nrare ~ Poisson(if x > 2.5 { 1000 } else { 1 })")
    sample = model.fit(None, seed=1).sample
    unknowns = list(sample.problem.model.unknowns)
    x, rare = sample.values(unknowns)
    assert rare[:, :10].max() < 128 < rare.max()
    monkeypatch.setattr(samples, "_PIECE_VALUES", 80)
    compact = samples.compact_values(sample, unknowns)
    assert compact[1].dtype == np.int16
    np.testing.assert_equal(compact, [x, rare])
