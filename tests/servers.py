"""Real servers for the tests, on a socket or on loopback."""

import getpass
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class PostgresServer:
    folder: str
    process: subprocess.Popen

    def url(self, credentials="postgres"):
        return f"postgresql://{credentials}@/postgres?host={self.folder}"


@contextmanager
def postgres_server(*settings):
    """A new cluster on a private socket. Only the role postgres needs no password."""
    import psycopg

    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]
    assert found[-1], "PostgreSQL is not installed; on Debian: apt-get install postgresql"
    programs = os.path.dirname(found[-1])
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        if user:
            shutil.chown(folder, user)
        data = f"{folder}/data"
        quiet = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        initdb = [f"{programs}/initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N", data]
        subprocess.run(initdb, check=True, **quiet)
        with open(f"{data}/pg_hba.conf", "w") as rules:
            rules.write("local all postgres trust\nlocal all all scram-sha-256\n")
        flags = [f"--{setting}" for setting in ("listen_addresses=", "fsync=off", *settings)]
        command = [f"{programs}/postgres", "-D", data, "-k", folder, *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quiet) as process:
            server = PostgresServer(folder, process)
            try:
                wait_until(lambda: psycopg.pq.PGconn.ping(server.url().encode()) == 0)
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)


@contextmanager
def mariadb_connection():
    """To a new server on a private socket."""
    import pymysql

    server = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    assert server, "MariaDB is not installed; on Debian: apt-get install mariadb-server"
    with tempfile.TemporaryDirectory(prefix="maria") as folder:
        flags = ["--no-defaults", f"--datadir={folder}", f"--user={getpass.getuser()}"]
        flags += [f"--socket={folder}/socket", "--skip-networking", "--skip-grant-tables"]
        with subprocess.Popen([server, *flags], stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda: _listens(f"{folder}/socket"))
                with pymysql.connect(unix_socket=f"{folder}/socket", charset="utf8mb4") as link:
                    link.query("CREATE DATABASE test CHARACTER SET utf8mb4")
                    link.select_db("test")
                    yield link
            finally:
                process.kill()


def _listens(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def spark_builder(folder):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.warehouse.dir": str(folder),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/New_York",
    }
    return SparkSession.builder.master("local[2]").config(map=settings)
