import re

import pytest
from lsp.client import Client


def units(text):
    return len(text.encode("utf-16-le")) // 2


class Editor:
    """In a text, `‸` is the cursor."""

    def __init__(self, client, folder):
        self.client, self.folder, self.texts = client, folder, {}

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def write(self, text, name="model.ppl"):
        lines = re.split(r"\r?\n", text.partition("‸")[0])
        position = {"line": len(lines) - 1, "character": units(lines[-1])}
        self.at = {"textDocument": {"uri": self.uri(name)}, "position": position}
        self.texts[self.uri(name)] = text.replace("‸", "")
        return self.client.write(self.uri(name), text.replace("‸", ""))

    def ask(self, method, text=None, name="model.ppl", **params):
        if text is not None:
            self.write(text, name)
        return self.client.request(f"textDocument/{method}", **self.at, **params)

    @staticmethod
    def offsets(text, range_):
        starts = [0, *(found.end() for found in re.finditer("\n", text))]
        for end in (range_["start"], range_["end"]):
            rest = text[starts[end["line"]] :].encode("utf-16-le")
            yield starts[end["line"]] + len(rest[: 2 * end["character"]].decode("utf-16-le"))

    def covered(self, range_, text=None):
        text = text or self.texts[self.at["textDocument"]["uri"]]
        return text[slice(*self.offsets(text, range_))]

    def applied(self, edits, text=None):
        text = text or self.texts[self.at["textDocument"]["uri"]]
        places = sorted((*self.offsets(text, edit["range"]), edit["newText"]) for edit in edits)
        for start, end, new in reversed(places):
            text = text[:start] + new + text[end:]
        return text


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    root = tmp_path_factory.mktemp("workspace")
    client = Client(root)
    client.root = root
    yield client
    assert client.stop() == 0


@pytest.fixture
def editor(client):
    folder = client.root / f"a földer {len(list(client.root.iterdir()))}"
    folder.mkdir()
    yield Editor(client, folder)
    for uri in list(client.versions):
        assert client.close(uri) == []
