"""Serve MLflow's web interface."""

import getpass
import os
import socket
import sys

from orchestrator.errors import UserError
from orchestrator.records.mlflow_store import opened_store, sqlite_path, tracking_uri
from orchestrator.records.secrets import scrub

LOOPBACK = "127.0.0.1"
USUAL_PORT = 5000


def serve(wanted_port: int | None) -> None:
    uri = tracking_uri()
    if uri.startswith(("http://", "https://")):
        print(f"MLFLOW_TRACKING_URI names a server, which has its own interface: open {scrub(uri)}")
        return
    if (path := sqlite_path(uri)) and not path.exists():
        raise UserError(f"there is no MLflow store at {path}: `rackbench run` or `rackbench sync` creates it")
    with opened_store() as store:
        latest = store.client.search_experiments(max_results=1)
    port = _bindable(wanted_port or USUAL_PORT) or (None if wanted_port else _bindable(0))
    if port is None:
        raise UserError(f"port {wanted_port} is taken: choose another, or leave --port out")
    page = f"/#/experiments/{latest[0].experiment_id}/runs" if latest else ""
    print(f"MLflow is starting at http://{LOOPBACK}:{port}{page} (Ctrl-C stops it)")
    print("On a login node, first run this on your own computer:")
    print(f"  ssh -N -L {port}:{LOOPBACK}:{port} {getpass.getuser()}@{socket.getfqdn()}", flush=True)
    # The URI goes by the environment, as other users can read a command line.
    env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ, "MLFLOW_BACKEND_STORE_URI": uri}
    options = ["--host", LOOPBACK, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--uvicorn-opts", "--log-level warning"]
    os.execve(sys.executable, [sys.executable, "-P", "-m", "mlflow", "server", *options], env | {"PYTHONSAFEPATH": "1"})


def _bindable(port: int) -> int | None:
    try:
        with socket.create_server((LOOPBACK, port)) as server:
            return int(server.getsockname()[1])
    except OSError:
        return None
