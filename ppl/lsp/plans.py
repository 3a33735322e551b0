"""Each unknown's method, from a process of its own, so that planning never holds up an edit."""

import asyncio
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ppl.api import Model
from ppl.diagnostics import PplError, Source
from ppl.lsp.project import Document
from ppl.syntax.parser import editing

# The parts of `Explanation.to_dict`, or else a `failure`.
Plan = dict[str, Any]

_LONGEST_SECONDS = 300  # The first plan on a machine builds the runtime's libraries.


class Planner:
    """Keeps the plan that was last asked for."""

    def __init__(self) -> None:
        self._request = b""
        self._task: asyncio.Task[Plan] | None = None

    async def plan(self, document: Document, buffers: dict[str, str], wait: float) -> Plan | None:
        """None if it is not ready in `wait` seconds. The work then goes on."""
        source = document.source
        texts = buffers | {source.name: source.text}
        request = json.dumps([source.name, str(document.folder), texts]).encode()
        if self._task is None or request != self._request:
            self.forget()
            self._request, self._task = request, asyncio.create_task(_run(request))
        task = self._task
        await asyncio.wait([task], timeout=wait)
        return task.result() if task.done() and not task.cancelled() else None

    def forget(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None


async def _run(request: bytes) -> Plan:
    pipe = asyncio.subprocess.PIPE
    # -P keeps Python files in the user's folder from standing in for modules.
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(request), _LONGEST_SECONDS)
        return dict(json.loads(output)) if process.returncode == 0 else {"failure": "it failed"}
    except TimeoutError:
        return {"failure": "it takes too long"}
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def _plan(name: str, folder: str, buffers: dict[str, str]) -> Plan:
    try:
        with editing(buffers):
            model = Model(Source(name, buffers[name]), Path(folder, Path(name).name))
        return model.explain().to_dict()
    except PplError as error:
        return {"failure": error.diagnostics[0].message}


if __name__ == "__main__":
    print(json.dumps(_plan(*json.load(sys.stdin.buffer))))
