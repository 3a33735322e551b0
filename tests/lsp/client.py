"""An editor's side of the protocol, over the real command's standard streams."""

import json
import queue
import subprocess
import sys
import threading
from itertools import count

PATIENCE_SECONDS = 120


class Refused(Exception):
    pass


class Client:
    def __init__(self, root, capabilities=None):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "ppl", "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._incoming, self._numbers, self._held = queue.SimpleQueue(), count(1), []
        threading.Thread(target=self._read, daemon=True).start()
        start = {"processId": None, "rootUri": root.as_uri(), "capabilities": capabilities or {}}
        self.capabilities = self.request("initialize", **start)["capabilities"]
        self.notify("initialized")
        self.versions = {}

    def _read(self):
        length = 0
        for line in self.process.stdout:
            if line.startswith(b"Content-Length:"):
                length = int(line.split(b":")[1])
            elif not line.strip():
                self._incoming.put(json.loads(self.process.stdout.read(length)))

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self, wanted):
        while not (found := next(filter(wanted, self._held), None)):
            message = self._incoming.get(timeout=PATIENCE_SECONDS)
            assert message.get("method") != "window/showMessage", message
            self._held.append(message)
        self._held.remove(found)
        return found

    def has_answered(self, number):
        return any(message.get("id") == number for message in self._held)

    def notify(self, method, **params):
        self._send(method=method, params=params)

    def ask(self, method, **params):
        self._send(id=(number := next(self._numbers)), method=method, params=params or None)
        return number

    def answer(self, number):
        message = self.receive(lambda message: message.get("id") == number)
        if "error" in message:
            raise Refused(message["error"]["message"])
        return message["result"]

    def request(self, method, **params):
        return self.answer(self.ask(method, **params))

    def write(self, uri, text):
        """Opens or changes a text, and gives its diagnostics."""
        version = next(self._numbers)
        document = {"uri": uri, "version": version}
        if uri in self.versions:
            change = {"textDocument": document, "contentChanges": [{"text": text}]}
            self.notify("textDocument/didChange", **change)
        else:
            document |= {"languageId": "ppl", "text": text}
            self.notify("textDocument/didOpen", textDocument=document)
        self.versions[uri] = version
        return self.diagnostics(uri)

    def diagnostics(self, uri):
        """The next to be published for the text's present version."""

        def wanted(message):
            params = message.get("params", {})
            return (params.get("uri"), params.get("version")) == (uri, self.versions.get(uri))

        return self.receive(wanted)["params"]["diagnostics"]

    def close(self, uri):
        del self.versions[uri]
        self.notify("textDocument/didClose", textDocument={"uri": uri})
        return self.diagnostics(uri)

    def stop(self):
        """Gives the exit status."""
        try:
            self.request("shutdown")
            self._send(method="exit")
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
            self.process.stdin.close()
