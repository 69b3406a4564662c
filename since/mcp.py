"""The MCP server's entry point: `since-mcp`, `pysince-mcp` and `python -m since.mcp`."""

import gc
import signal
from pathlib import Path
from typing import NoReturn

import click

from since._errors import SinceError

__all__ = ["main"]


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--db", metavar="PATH", help="The store: a path or a URL.  [default: $SINCE_DB, else ~/.since/since.db]"
)
@click.option("--session", metavar="ID", help="A session that outlives the server.  [default: a new one]")
@click.option("--timezone", metavar="ZONE", help="The user's time zone.  [default: this machine's]")
@click.option("--file-tools", is_flag=True, help="Add the guarded view, write, edit and multiedit tools.")
@click.option(
    "--root",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where relative paths start, and all that the file tools may reach.  [default: .]",
)
@click.version_option(package_name="since-sdk", prog_name="since-mcp")
def main(
    db: str | None, session: str | None, timezone: str | None, file_tools: bool, root: Path | None
) -> None:
    """Tell a coding agent which files changed since it read them, over MCP on stdin and stdout.

    An MCP client starts this command. `since mcp config CLIENT` prints its configuration.
    """
    # The SDK reads stdin in a thread that a KeyboardInterrupt would wait for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # What imports create lives for ever, and sweeping it as it grows slows the start.
    try:
        from since._mcp import server
    except ImportError as error:
        if (error.name or "").partition(".")[0] == "since":
            raise
        _fail(f"The MCP server needs the mcp extra ({error}). Run: pip install 'since-sdk[mcp]'")
    gc.freeze()
    gc.enable()
    try:
        server.run(db=db, session_id=session, timezone=timezone, file_tools=file_tools, root=root)
    except SinceError as error:
        _fail(str(error))


def _fail(problem: str) -> NoReturn:
    click.echo(f"Error: {problem}", err=True)
    raise SystemExit(2)


if __name__ == "__main__":
    main()
