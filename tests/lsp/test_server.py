"""The real server, driven as an editor drives it."""

from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from lsp.client import Client, Refused

HEAD = """dim County
data homes { county: County, floor: real, y: real }
data towns { size: real, y: real }
alpha[County] ~ Normal(0, 1)
σ ~ HalfNormal(1)  # the noise, in *log* units
"""
LOOP = "for h in homes {\n  h.y ~ Normal(alpha[h.county], σ)\n}\n"
PRIORS = (
    "# A wide prior.\nfn wide(width = 10) { return Normal(0, width) }\nfn _own() { return 1 }\n"
)
USES_PRIORS = 'import "priors.ppl"\nx ~ priors.wide(width = 3)\n'


def marked(editor, found):
    return [(one["code"], editor.covered(one["range"])) for one in found]


def test_errors_come_and_go(editor):
    (found,) = editor.write(HEAD + LOOP.replace("alpha", "alpah"))
    assert marked(editor, [found]) == [("E0201", "alpah")]
    assert found["severity"] == 1
    assert "did you mean `alpha`?" in found["message"]
    assert editor.write(HEAD + LOOP) == []


def test_warnings(editor):
    found = editor.write(HEAD + LOOP + "b ~ Normal(0, 1)\ns ~ Normal(0, 1)\ntowns.y ~ Normal(0, s)")
    assert marked(editor, found) == [("W0201", "b ~ Normal(0, 1)"), ("W0202", "s ~ Normal(0, 1)")]
    assert {one["severity"] for one in found} == {2}


@pytest.mark.parametrize(
    "broken",
    [
        "b ~ Normal(0,",
        "b ~",
        "b = 3",
        "let b = 1 +",
        "let b = homes.",
        "b ~ Normal(0 1)",
        "let (a, b",
    ],
)
def test_a_half_written_line_hides_no_other_error_and_causes_none(editor, broken):
    found = editor.write(f"{HEAD}{broken}\nc ~ Normal(b, 1)\nlet d = c + alpha[1]\n")
    assert [one["code"][:3] for one in found] == ["E01", "E02"]
    assert marked(editor, found)[1] == ("E0203", "1")


def test_positions_count_utf16_units_and_only_true_line_ends(editor):
    text = '# \u2028\x0c😀\r\ndim D = ["😀"]; 𝜇 ~ Normal(0, 1); let b = 𝜇 + oops + ‸𝜇\r\n'
    assert marked(editor, editor.write(text)) == [("E0201", "oops")]
    place = editor.ask("definition")["range"]
    assert (place["start"], editor.covered(place)) == ({"line": 1, "character": 16}, "𝜇")


def test_a_client_that_counts_bytes(tmp_path):
    client = Client(tmp_path, {"general": {"positionEncodings": ["utf-8", "utf-16"]}})
    (found,) = client.write("untitled:1", "let σ = oops")
    assert (client.capabilities["positionEncoding"], client.stop()) == ("utf-8", 0)
    assert found["range"]["start"]["character"] == len("let σ = ".encode())


def test_an_editor_that_just_leaves(tmp_path):
    client = Client(tmp_path)
    client.process.stdin.close()
    assert client.process.wait(60) == 1


def test_imports_follow_unsaved_texts(editor):
    model = editor.uri("model.ppl")
    assert [one["code"] for one in editor.write(USES_PRIORS)] == ["E0215"]
    editor.write(PRIORS, "priors.ppl")
    assert editor.client.diagnostics(model) == []
    editor.write(PRIORS.replace("Normal", "Nromal"), "priors.ppl")
    (found,) = editor.client.diagnostics(model)
    assert editor.covered(found["range"], USES_PRIORS) == 'import "priors.ppl"'
    assert found["relatedInformation"][0]["location"]["uri"] == editor.uri("priors.ppl")
    (editor.folder / "priors.ppl").write_text(PRIORS)
    editor.client.close(editor.uri("priors.ppl"))
    assert editor.client.diagnostics(model) == []


def test_imports_follow_the_disk_and_an_untitled_text_looks_in_the_workspace(editor):
    path = editor.folder / "priors.ppl"
    text = USES_PRIORS.replace('"priors', f'"{editor.folder.name}/priors')
    assert editor.write(text, "untitled:1")
    path.write_text(PRIORS)
    changes = [{"uri": path.as_uri(), "type": 1}]
    editor.client.notify("workspace/didChangeWatchedFiles", changes=changes)
    assert editor.client.diagnostics("untitled:1") == []


def hovered(editor, text, name="model.ppl"):
    editor.write(text, name)
    while "still being worked out" in (found := editor.ask("hover")["contents"]["value"]):
        pass
    return found


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("x ~ ‸Gamma(1, 1)", ["dist Gamma(shape: positive, rate: positive) on nonnegative"]),
        ("x ~ Nor‸mal(", ["The bell curve."]),
        ("let x = sigmoid‸(1)", ["sigmoid(x)", "log odds"]),
        ("import gp\nlet k = gp.‸matern32(", ["fn matern32(x, sd: real", "one derivative"]),
        (HEAD + "let b = ‸σ +", ["**unknown**: `real`, at least 0", r"in \*log\* units"]),
        (HEAD + "let ‸b = alpha > 0", ["**value**: `bool[County]`"]),
        (HEAD + "for ‸h in homes { let c = h.county }", ["**loop variable**: `homes`"]),
        (HEAD + "for h in homes { let c = h.‸county }", ["county: County", "**column**"]),
        (HEAD + "check posterior.‸prob(σ > 1) > 0", ["posterior.prob(condition)"]),
    ],
)
def test_hover(editor, text, parts):
    found = hovered(editor, text)
    assert [part for part in parts if part not in found] == [], found


def test_hover_tells_the_method_and_holds_up_nothing(editor):
    text = (
        "data rows { hit: bool, y: real }\np ~ Beta(1, 1)\nrows.hit ~ Bernoulli(p)\n"
        "mu ~ Cauchy(0, 1)\nfor r in rows {\n  z ~ Bernoulli(0.5)\n  r.y ~ Normal(z * mu, 1)\n}\n"
    )
    editor.write(text.replace("p ~", "‸p ~"), "untitled:Untitled-1")
    number = editor.client.ask("textDocument/hover", **editor.at)
    assert editor.write("let a = b")
    assert not editor.client.has_answered(number)
    editor.client.answer(number)
    for name, words in [("p", "**conjugate**"), ("z", "**summed out**"), ("mu", "**NUTS**")]:
        found = hovered(editor, text.replace(f"{name} ~", f"‸{name} ~"), "untitled:Untitled-1")
        assert words in found and "made-up data" in found


def completed(editor, text):
    items = editor.ask("completion", text)["items"]
    return [item["label"] for item in sorted(items, key=lambda item: item["sortText"])]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("for h in homes {\n  h.‸\n}", ["county", "floor", "y"]),
        ("for h in homes {\n  h.y ~ Normal(alpha[h.co‸\nlet b = 1", ["county", "floor", "y"]),
        ("for t in towns {\n  if t.‸", ["size", "y"]),
        ("let m = mean(t.‸ for t in towns)", ["size", "y"]),
        ("let m = towns[0].‸", ["size", "y"]),
        ("fn f(r) { return r.‸ }\nlet b = f(towns[0])", ["size", "y"]),
        ("fn never_called() { return sum(t.‸ for t in towns) }", ["size", "y"]),
        ("data more { town: towns }\nfor m in more { m.town.‸ }", ["size", "y"]),
        ("fn f() { s ~ Normal(0, 1); return 2 * s }\nlet b = f()\nlet c = b.‸", ["s"]),
        ("check posterior.‸", ["mean", "sd", "prob", "quantile"]),
        ('import "priors.ppl"\nx ~ priors.‸', ["wide"]),
        ("# homes.‸", []),
        ('dim D = ["al‸', []),
        ("let b = 1.‸", []),
        ("let b = σ.‸", []),
    ],
)
def test_completion_after_a_dot(editor, text, labels):
    (editor.folder / "priors.ppl").write_text(PRIORS)
    assert completed(editor, HEAD + text) == labels


def test_completion_of_names(editor):
    text = "fn f(a) { let b = 1 }\nfor h in homes {\n  let c = 1\n  let d = ‸\n}\nlet later = 1"
    labels = completed(editor, HEAD + text)
    assert labels[:2] == ["c", "h"]
    assert {"σ", "f", "exp", "logit", "Normal", "if"} <= set(labels)
    assert not {"a", "b", "d", "later", "_log_normal_cdf"} & set(labels)
    assert "h" in completed(editor, HEAD + "for h in homes {\n  ‸")
    labels = completed(editor, HEAD + "x ~ ‸")
    assert labels.index("Poisson") < labels.index("alpha")
    assert "lower = " in completed(editor, "x ~ Truncated(Normal(0, 1), ‸")
    assert {"real", "key", "County", "homes"} <= set(completed(editor, HEAD + "data t { a: ‸"))
    assert "gp" in completed(editor, "import ‸")


@pytest.mark.parametrize(
    ("text", "active"),
    [
        ("x ~ Normal(‸", "mean: real"),
        ("x ~ Normal(0, ‸\nlet b = 1", "sd: positive"),
        ("x ~ Normal(max(1, 2)‸, 1)", "mean: real"),
        ("x ~ Normal(exp(‸), 1)", "x"),
        ("x ~ Normal(exp(1)‸", "mean: real"),
        ("x ~ Truncated(Normal(0, 1), upper = ‸)", "upper: real = none"),
        ("fn 𝑓(𝑎, b: real = 2) { return b }\nlet c = 𝑓([1, 2],\n  ‸)", "b: real = 2"),
    ],
)
def test_signature_help(editor, text, active):
    found = editor.ask("signatureHelp", text)
    (signature,) = found["signatures"]
    start, end = signature["parameters"][found["activeParameter"]]["label"]
    assert signature["label"].encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le") == active
    assert editor.ask("signatureHelp", "x ~ Normal(0, 1)‸") is None


@pytest.mark.parametrize(
    ("text", "file", "line"),
    [
        (HEAD + "for t in towns { t.‸y ~ Normal(", "model.ppl", "data towns"),
        ("x ~ ‸Beta(1, 1)", "continuous.ppl", "dist Beta("),
        ("x ~ Beta(1, ‸b = 1)", "continuous.ppl", "dist Beta("),
        ("import gp\nlet k = gp.‸periodic", "gp.ppl", "fn periodic("),
        ("import ‸gp", "gp.ppl", "# Covariance"),
        (USES_PRIORS.replace("wide", "‸wide"), "priors.ppl", "fn wide("),
    ],
)
def test_definition(editor, text, file, line):
    (editor.folder / "priors.ppl").write_text(PRIORS)
    (editor.folder / "model.ppl").write_text(text, "utf-8")
    found = editor.ask("definition", text)
    path = Path(unquote(urlparse(found["uri"]).path))
    assert path.name == file
    assert path.read_text("utf-8").split("\n")[found["range"]["start"]["line"]].startswith(line)
    if file in ("continuous.ppl", "gp.ppl"):
        assert editor.client.write(found["uri"], path.read_text("utf-8")) == []


def test_references(editor):
    text = HEAD + LOOP + "fn f(σ) { return σ }\nlet b = ‸σ"
    for declaration, lines in [(True, [4, 6, 9]), (False, [6, 9])]:
        found = editor.ask("references", text, context={"includeDeclaration": declaration})
        assert [place["range"]["start"]["line"] for place in found] == lines
    assert len(editor.ask("documentHighlight")) == 3


@pytest.mark.parametrize(
    "text",
    [
        "‸@ ~ Normal(0, 1)\nfn f(old) { return old + 1 }\nlet b = f(old = @)  # old",
        "c ~ Bernoulli(0.5)\nif c { let @ = 1 } else if not c { let ‸@ = 2 } else { let @ = 3 }\n"
        "let d = @",
        "for t in 0..3 {\n  let b = if t > 0 { ‸@[t - 1] } else { 0 }\n  @[t] ~ Normal(b, 1)\n}",
        "fn f(‸@) { return @ }\nlet old = f(@ = 1)",
        "fn f(x: real[@]) { return sum(x[k] for k in ‸@) }",
        "fn f() { @ ~ Normal(0, 1); return 2 * @ }\nlet b = f()\nlet c = b.‸@",
        "data t { a: @ }\ndata ‸@ { b: real }\nlet c = sum(r.b for r in @)",
        'data t { @: int from "o" } order @\ndata u { old: int }\nlet c = t.‸@ + u[0].old',
    ],
)
def test_rename(editor, text):
    (edits,) = editor.ask("rename", text.replace("@", "old"), newName="ν")["changes"].values()
    assert editor.applied(edits) == text.replace("@", "ν").replace("‸", "")


@pytest.mark.parametrize(
    ("text", "renamed"),
    [
        ("data t { a: real }\nlet c = t.‸a", 'data t { b: real from "a" }\nlet c = t.b'),
        ("import gp\nlet k = ‸gp.periodic", "import gp as b\nlet k = b.periodic"),
    ],
)
def test_rename_keeps_what_the_name_found(editor, text, renamed):
    (edits,) = editor.ask("rename", text, newName="b")["changes"].values()
    assert editor.applied(edits) == renamed


def test_rename_reaches_files_that_are_not_open(editor):
    text = USES_PRIORS.replace('"priors', '"../priors')
    (editor.folder / "deep").mkdir()
    (editor.folder / "deep/model.ppl").write_text(text)
    found = editor.ask("rename", PRIORS.replace("fn wide", "fn ‸wide"), "priors.ppl", newName="w")
    assert len(found["changes"]) == 2
    edits = found["changes"][editor.uri("deep/model.ppl")]
    assert editor.applied(edits, text) == text.replace("wide", "w")


@pytest.mark.parametrize(
    ("text", "new", "reason"),
    [
        ("x ~ ‸Normal(0, 1)", "Bell", "not defined in one of your files"),
        ("let ‸a = 1", "for", "cannot be a name"),
        ("let ‸a = 1", "two words", "cannot be a name"),
        ("let ‸a = 1\nlet b = 2", "b", "already"),
        ("let ‸a = 1\nfn f(b) { return a + b }", "b", "already means"),
        ("let ‸a = 1\nlet b = pi", "pi", "already means"),
        ("let ‸a = 1\nlet b = 1 1 a", "c", "does not parse"),
        ("data t { ‸a: real }\ndata u { a: real }\nfn f(r) { return r.a }", "b", "not clear"),
    ],
)
def test_a_rename_that_would_do_harm(editor, text, new, reason):
    with pytest.raises(Refused, match=reason):
        editor.ask("rename", text, newName=new)


def test_prepare_rename(editor):
    assert editor.covered(editor.ask("prepareRename", "let na‸me = 1")) == "name"
    assert editor.ask("prepareRename", "let name = ‸1") is None


def test_outline(editor):
    editor.write(HEAD + "fn f(a) { let b = a }\nfor h in homes {\n  u[h] ~ Normal(")
    found = editor.client.request("textDocument/documentSymbol", **editor.at)
    assert [one["name"] for one in found] == ["County", "homes", "towns", "alpha", "σ", "f", "u"]
    assert [one["name"] for one in found[2]["children"]] == ["size", "y"]
    assert editor.covered(found[4]["range"]) == "σ ~ HalfNormal(1)"


def test_formatting(editor):
    options = {"tabSize": 8, "insertSpaces": False}
    edits = editor.ask("formatting", "let a = 1\nσ~HalfNormal( 1 )#😀\nlet b=2", options=options)
    assert editor.applied(edits) == "let a = 1\nσ ~ HalfNormal(1)  #😀\nlet b = 2\n"
    assert edits[0]["range"]["start"]["line"] == 1
    assert editor.ask("formatting", "x ~ (", options=options) is None


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("let b = alpah", "let b = alpha"),
        ("b ~ normal(0, 1)", "b ~ Normal(0, 1)"),
        ("let b = homes.flor", "let b = homes.floor"),
        ("b ~ Normal(men = 0, sd = 1)", "b ~ Normal(mean = 0, sd = 1)"),
        ("let b = [alpha[h.floor] for h in homes]", "let b = [alpha[h.county] for h in homes]"),
        ("data t { a: float }", "data t { a: real }"),
        ("let b = ln(σ)", "let b = log(σ)"),
        ("let b = σ**2", "let b = σ^2"),
        ("let b = !true", "let b = not true"),
        ("obsreve σ > 1", "observe σ > 1"),
        (
            'dim D = ["dry", "wet"]; x[D] ~ Beta(1, 1); let b = x["wett"]',
            'dim D = ["dry", "wet"]; x[D] ~ Beta(1, 1); let b = x["wet"]',
        ),
        (
            "fn f() { sd ~ Beta(1, 1); return 1 }; let b = f(); let c = b.ds",
            "fn f() { sd ~ Beta(1, 1); return 1 }; let b = f(); let c = b.sd",
        ),
        ("b ~ Flat()  # why", "b ~ Flat()  # why  # pplc: ignore[W0203]"),
    ],
)
def test_quick_fixes(editor, wrong, right):
    (found,) = editor.write(HEAD + wrong)
    (action,) = editor.ask("codeAction", range=found["range"], context={"diagnostics": [found]})
    (edits,) = action["edit"]["changes"].values()
    assert editor.applied(edits) == HEAD + right
    assert found["code"] not in [one["code"] for one in editor.write(HEAD + right)]
