"""The command that shows Habitus at work, with nothing to set up."""

from typing import Annotated

import typer


def demo(
    stay: Annotated[
        bool | None,
        typer.Option(
            help="Keep the dashboard up until Ctrl-C. By default only when run from a terminal."
        ),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the dashboard, if it stays up.")] = True,
    http_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The dashboard's port. By default a free one.")
    ] = 0,
) -> None:
    """Start a node, send it a synthetic study with a wrong weight, and show what it finds."""
    import signal
    import sys
    import time
    import webbrowser
    from contextlib import suppress

    from rich.console import Console

    from service.demo.trip import demo_node, send_study
    from service.logs import configure_logging
    from service.offline.tables import show_result

    configure_logging("error")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(highlight=False)
    with demo_node(http_port) as (node, dashboard):
        console.print(f"Node HABITUS is listening on 127.0.0.1:{node.port}.")
        console.print("Sending it a synthetic study by C-STORE. The weight is typed in pounds.\n")
        with console.status("Sending and analyzing"):
            result, folder = send_study(node)
        show_result(console, result, folder)
        if not (sys.stdin.isatty() if stay is None else stay):
            console.print("The demo's files are deleted. Use --stay to see them and the dashboard.")
            return
        with suppress(KeyboardInterrupt):
            console.print(f"Dashboard: {dashboard.login_url}", soft_wrap=True)
            console.print("Ctrl-C ends the demo and deletes its files.")
            if browser:
                webbrowser.open(dashboard.login_url)
            while True:
                time.sleep(0.2)
