"""Two sites share a real `mlflow server` on PostgreSQL, on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from folders import Folder, until
from support import missing

PASSWORD = "pg-s3cr3t"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def postgres():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        missing("PostgreSQL is not installed")
    port = free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        Path(root, "password").write_text(PASSWORD)
        as_user = {"cwd": root, "check": True, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(root, "nobody")
            as_user["user"] = "nobody"
        subprocess.run(
            [initdb, "-D", "db", "-U", "team", "--pwfile=password", "-A", "md5", "-E", "UTF8", "-N"], **as_user
        )
        control = [Path(initdb).resolve().with_name("pg_ctl"), "-D", "db", "-l", "log"]
        subprocess.run([*control, "-o", f"-h 127.0.0.1 -p {port} -k {root} -F", "start"], **as_user)
        yield f"postgresql+psycopg2://team:{PASSWORD}@127.0.0.1:{port}/postgres"
        subprocess.run([*control, "-m", "immediate", "stop"], **as_user)


@pytest.fixture(scope="module")
def server(postgres, tmp_path_factory):
    port = free_port()
    options = ["--backend-store-uri", postgres, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *options],
        cwd=tmp_path_factory.mktemp("server"),
        env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        start_new_session=True,
    )
    try:
        until(lambda: answers(port), timeout_s=120)
        yield f"http://ann:hunter2@127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_colleagues_pull_each_others_records_and_compare_them(server, tmp_path):
    ann, bob = (Folder(tmp_path / name, {"MLFLOW_TRACKING_URI": server}) for name in ("ann", "bob"))
    printed = [site.run("tracking=mlflow", f"partition.name={site.path.name}", "repeats=2") for site in (ann, bob)]
    printed += [bob.cli("sync", "--pull"), bob.cli("sync", "--pull"), bob.cli("sync", "--all"), bob.cli("ui")]
    assert "Fetched 2 records" in printed[2].stdout
    assert "Fetched 0 records" in printed[3].stdout
    assert "Copied 0 runs" in printed[4].stdout
    pulled = type(ann.sweep)(bob.path / "runs" / ann.sweep.name)
    assert pulled.outcomes() == ann.sweep.outcomes()
    assert pulled.system(ann.outcomes()[0].origin.system)
    (pair,) = json.loads(bob.cli("compare", "partition=ann,bob", "--format", "json").stdout)
    assert pair["speedup"] > 0
    everything = "".join(done.stdout + done.stderr for done in printed).encode()
    everything += b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"hunter2" not in everything
    assert b"warning" not in "".join(done.stderr for done in printed).encode()


def test_a_wrong_database_password_is_one_line_without_it(postgres, here):
    here.run()
    done = here.cli("sync", env={"MLFLOW_TRACKING_URI": postgres.replace(PASSWORD, "wr0ng-one")}, status=2)
    assert "authentication failed" in done.stderr
    assert "wr0ng-one" not in done.stderr
