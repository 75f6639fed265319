"""`kgmill serve` and `kgmill annotate`, which open the same application at different pages."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from kgmill.cli import Commands, add_command
from kgmill.runtime.startup import share_one_heap


def register(commands: Commands) -> None:
    """Add the commands that serve pages."""
    _add_options(add_command(commands, "serve", serve))
    parser = add_command(commands, "annotate", annotate)
    _add_options(parser)
    parser.add_argument("--estimate", action="store_true", help="label for the estimates, and not for the gate")


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--dir", type=Path, default=Path(), help="a workspace or an audit's folder (default: here)")
    parser.add_argument("--annotator", metavar="NAME", help="the name that the page suggests (default: your login)")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: the last one, or any free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument("--new-token", action="store_true", help="make the address that was handed out stop working")


def serve(arguments: Namespace) -> None:
    """Open the workbench: label, review, explore and release in a browser, or ask over HTTP."""
    _serve(arguments, for_labels=False, estimate=False)


def annotate(arguments: Namespace) -> None:
    """Label on a local web page, until the gate has decided. Several people can share its address."""
    _serve(arguments, for_labels=True, estimate=arguments.estimate)


def _serve(arguments: Namespace, for_labels: bool, estimate: bool) -> None:
    import webbrowser

    from kgmill.audit.standalone import REQUEST
    from kgmill.labelling.desk import open_desk
    from kgmill.labelling.server import LabellingServer
    from kgmill.serving.server import LocalServer
    from kgmill.workbench.app import warm_up, workbench
    from kgmill.workspace.audits import locate

    folder = arguments.dir
    files_and_settings = locate(folder)  # It refuses any other folder, and settings that are not valid.
    server: LocalServer
    if (folder / REQUEST).exists():
        queue = open_desk(*files_and_settings, estimate, locate=lambda: locate(folder))
        if queue.finished:
            print(queue.closing_message())
            return
        server = LabellingServer(queue, arguments.port, arguments.annotator, folder, arguments.new_token)
    else:
        share_one_heap()
        app = workbench(folder, arguments.annotator)
        if for_labels and (queue := app.state.annotation_queue(estimate)).finished:
            print(queue.closing_message())
            return
        server = LocalServer(app, arguments.port, folder, arguments.new_token)
        warm_up(app)

    address = server.address_of("/label?estimate=1" if estimate else "/label") if for_labels else server.address
    with server, suppress(KeyboardInterrupt):
        print(f"{'Label' if for_labels else 'The workbench is'} at {address}", flush=True)
        print("Each answer is saved at once. Ctrl-C stops the server.", flush=True)
        if not arguments.no_browser:
            webbrowser.open(address)
        server.serve_forever()
