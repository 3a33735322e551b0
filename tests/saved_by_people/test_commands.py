"""Files as people save them, through the commands."""

import os
import runpy
from pathlib import Path

import pytest
from support.commands import pplc

import ppl

TRIALS = Path(__file__).parents[2] / "benchmarks" / "trials" / "files.py"
RATE = "data t { y: real }; m ~ Normal(0, 1e6); t.y ~ Normal(m, 1)"


def test_every_command_reads_random_forms_and_names_random_flaws():
    outcomes = list(runpy.run_path(str(TRIALS))["trials"](26))
    assert len({outcome[:2] for outcome in outcomes}) == 26
    assert [problem for *_, problem in outcomes if problem] == []


def test_a_pipe_serves_several_models():
    for name in ("a.ppl", "b.ppl"):
        Path(name).write_text(RATE)
    reading, writing = os.pipe()
    os.write(writing, b"y\n1\n2\n")
    os.close(writing)
    pplc("check", "a.ppl", "b.ppl", "--data", f"/dev/fd/{reading}")
    os.close(reading)


def means_by(column, data, model=RATE):
    fits = ppl.compile(model).fit_by(column, data, seed=1)
    return {label: round(fit["variables"]["m"]["mean"], 3) for label, fit in fits.items()}


def test_groups_follow_the_whole_file():
    Path("t.tsv").write_text("Region\ty\nEU\t1.234\nNA\t2,5\n")
    declared = 'dim Region = ["EU", "NA"]; ' + RATE.replace("y: real", "region: Region, y: real")
    assert means_by("REGION", "t.tsv", declared) == {"EU": 1234, "NA": 2.5}
    Path("t.tsv").write_text("region\ty\nEU\t1.234\nUS\t2.500\nUS\t750\n")
    with pytest.raises(ppl.PplError, match=r"E0308.*\n.*row 2, column y"):
        means_by("region", "t.tsv")


def test_folders_that_look_alike_are_not_two_groups():
    for store in ("Oslo", "oslo "):
        Path(f"t/store={store}").mkdir(parents=True)
        Path(f"t/store={store}/0.csv").write_text("y\n1\n")
    with pytest.raises(ppl.PplError, match="E0310"):
        means_by("store", "t")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("a\t2,5\nb\t3\n", r"E0308.*thousands as in 2.tsv\n.*1.tsv"),
        ("A\t2.5\nb\t3\n", r"E0310.*\n.*2.tsv"),
    ],
)
def test_the_files_of_an_experiment_must_agree(second, message):
    Path("1.tsv").write_text("arm\tspend\na\t1.234\nb\t987\n")
    Path("2.tsv").write_text("arm\tspend\n" + second)
    with pytest.raises(ppl.PplError, match=message):
        ppl.analyse_experiment("*.tsv", arm="arm")


def test_a_label_in_a_model_matches_however_its_accents_are_stored():
    model = ppl.compile(
        'dim G; data t { g: G }; p[G] ~ Beta(1, 3); let one = p["St\u00a0Malmo\u0308"]'
    )
    assert model.fit({"g": ["St Malmö"]}, seed=1)["one"].mean() == pytest.approx(0.25, abs=0.02)
