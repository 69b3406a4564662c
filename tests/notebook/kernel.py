"""A real kernel, driven one cell at a time."""

import ast
import os
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import nbformat
from jupyter_client import BlockingKernelClient
from nbclient import NotebookClient

NOTEBOOK = "get_ipython().magics_manager.registry['Since'].notebook"
_ROWS = """[
    (__import__("os").path.relpath(row.path), str(row.kind), row.cells, row.variables, row.cause, row.advice)
    for row in get_ipython().magics_manager.registry["Since"].notebook.report().stale
]"""


@dataclass
class Cell:
    count: int
    out: str
    err: str
    error: str | None
    value: str | None


@dataclass
class Row:
    kind: str
    cells: list[int]
    variables: list[str]
    cause: str | None = None
    advice: str | None = None


class Kernel:
    def __init__(self, client):
        self._client = client

    def run(self, source, *, fails=False):
        """Through nbclient, which gives cells no ids."""
        cell = nbformat.v4.new_code_cell(source)
        self._client.nb.cells[:] = [cell]
        self._client.execute_cell(cell, 0)

        def stream(name):
            return "".join(output.text for output in cell.outputs if output.get("name") == name)

        errors = [f"{o.ename}: {o.evalue}" for o in cell.outputs if o.output_type == "error"]
        values = [o.data["text/plain"] for o in cell.outputs if o.output_type == "execute_result"]
        ran = Cell(
            cell.execution_count,
            stream("stdout"),
            stream("stderr"),
            *(x[0] if x else None for x in (errors, values)),
        )
        assert fails or (ran.error is None and "UsageError" not in ran.err), ran
        assert fails or "untracked after" not in ran.err, ran.err
        return ran

    def run_as(self, cell_id, source, deleted=()):
        """As JupyterLab does. Gives the execution count."""
        content = {"code": source, "silent": False, "store_history": True}
        reply = self._ask("execute_request", content, {"cellId": cell_id, "deletedCells": list(deleted)})
        assert reply["status"] == "ok", reply
        return reply["execution_count"]

    def outputs(self, cell_id, source, deleted=()):
        """As JupyterLab does. Gives the execution count and the outputs."""
        channels, outputs = self._blocking, []
        metadata = {"cellId": cell_id, "deletedCells": list(deleted)}
        message = channels.session.msg(
            "execute_request", {"code": source, "silent": False}, metadata=metadata
        )
        channels.shell_channel.send(message)
        while True:
            heard = channels.get_iopub_msg(timeout=60)
            if heard["parent_header"].get("msg_id") != message["header"]["msg_id"]:
                continue
            if heard["msg_type"] in ("stream", "execute_result", "display_data", "error"):
                outputs.append(nbformat.v4.output_from_msg(heard))
            elif heard["content"].get("execution_state") == "idle":
                return channels.get_shell_msg(timeout=60)["content"]["execution_count"], outputs

    def beside(self, busy, *sources):
        """Run cells in a subshell while the main shell runs another."""
        channels = self._blocking
        channels.control_channel.send(channels.session.msg("create_subshell_request", {}))
        subshell = channels.get_control_msg(timeout=60)["content"]["subshell_id"]
        channels.execute(busy)
        for source in sources:
            message = channels.session.msg("execute_request", {"code": source, "silent": False})
            message["header"]["subshell_id"] = subshell
            channels.shell_channel.send(message)
        replies = [channels.get_shell_msg(timeout=60)["content"]["status"] for _ in (busy, *sources)]
        channels.control_channel.send(
            channels.session.msg("delete_subshell_request", {"subshell_id": subshell})
        )
        channels.get_control_msg(timeout=60)
        assert set(replies) == {"ok"}

    def quietly(self, source):
        """Outside any cell."""
        reply = self._ask("execute_request", {"code": source, "silent": True})
        assert reply["status"] == "ok", reply

    @cached_property
    def _blocking(self):
        channels = BlockingKernelClient()
        channels.load_connection_info(self._client.km.get_connection_info())
        channels.start_channels(hb=False, stdin=False)
        channels.wait_for_ready(60)
        return channels

    def value(self, expression):
        """Evaluated outside any cell."""
        reply = self._ask(
            "execute_request", {"code": "", "silent": True, "user_expressions": {"it": expression}}
        )
        found = reply["user_expressions"]["it"]
        assert found["status"] == "ok", found
        return ast.literal_eval(found["data"]["text/plain"])

    def completions(self, text):
        return self._ask("complete_request", {"code": text, "cursor_pos": len(text)})["matches"]

    def stale(self):
        return {path: Row(*rest) for path, *rest in self.value(_ROWS)}

    def _ask(self, kind, content, metadata=None):
        channels = self._client.kc
        message = channels.session.msg(kind, content, metadata=metadata)
        channels.shell_channel.send(message)
        return self._client.wait_for_reply(message["header"]["msg_id"])["content"]


@contextmanager
def started(home, **environment):
    """A new kernel that has loaded nothing, with its settings and its default store under `home`."""
    client = NotebookClient(
        nbformat.v4.new_notebook(),
        kernel_name="python3",
        timeout=120,
        allow_errors=True,
        resources={"metadata": {"path": str(home)}},
    )
    client.reset_execution_trackers()
    settings = {"IPYTHONDIR": str(home / "ipython"), "SINCE_DB": str(home / "default.db")}
    inherited = {
        k: v for k, v in os.environ.items() if k not in ("PYTHONDONTWRITEBYTECODE", "JPY_SESSION_NAME")
    }
    with client.setup_kernel(env=inherited | settings | environment):
        kernel = Kernel(client)
        yield kernel
        if "_blocking" in vars(kernel):
            kernel._blocking.stop_channels()
