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
from pathlib import Path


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


def postgres_server(*settings):
    """A new cluster on a private socket. Only the role postgres needs no password."""
    return _postgres(["initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"], settings)


def postgres_standby(primary):
    copying = ["-h", primary.folder, "-U", "postgres", "--checkpoint=fast", "--no-sync", "-R"]
    return _postgres(["pg_basebackup", *copying], ())


@contextmanager
def _postgres(making, settings):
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
        subprocess.run([f"{programs}/{making[0]}", *making[1:], "-D", data], check=True, **quiet)
        with open(f"{data}/pg_hba.conf", "w") as rules:
            rules.write("local all,replication postgres trust\nlocal all all scram-sha-256\n")
        flags = [f"--{setting}" for setting in ("listen_addresses=", "fsync=off", *settings)]
        command = [f"{programs}/postgres", "-D", data, "-k", folder, *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quiet) as process:
            server = PostgresServer(folder, process)
            try:
                wait_until(lambda: psycopg.pq.PGconn.ping(server.url().encode()) == 0)
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)


@dataclass
class MariaServer:
    socket: str
    process: subprocess.Popen

    def url(self, credentials="root"):
        return f"mysql://{credentials}@/test?unix_socket={self.socket}"

    def connect(self, **options):
        import pymysql

        usual = {"user": "root", "database": "test", "autocommit": True}
        return pymysql.connect(unix_socket=self.socket, **usual | options)


@contextmanager
def mariadb_server():
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "MariaDB is not installed; on Debian: apt-get install mariadb-server"
    passwordless = ["--auth-root-authentication-method=normal", "--skip-test-db"]
    with _mysql_like(program, "mariadb-install-db", passwordless) as server:
        yield server


def mysql_program():
    """Where conda-forge's mysql-server is installed, if it is."""
    prefix = Path(os.environ.get("STREAMSPLIT_TEST_MYSQL", Path(__file__).parents[1] / ".mysql"))
    return prefix / "bin/mysqld" if (prefix / "bin/mysqld").exists() else None


def mysql_server():
    program = mysql_program()
    return _mysql_like(
        program, program, ["--initialize-insecure"], "--mysqlx=OFF", "--skip-log-bin"
    )


@contextmanager
def _mysql_like(program, installer, install_flags, *further):
    """A new server on a private socket, in a zone that is not UTC. root needs no password."""
    with tempfile.TemporaryDirectory(prefix="mysql") as folder:
        flags = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        subprocess.run([installer, *flags, *install_flags], check=True, capture_output=True)
        flags += [f"--socket={folder}/socket", "--skip-networking", "--default-time-zone=+05:30"]
        flags += ["--innodb-flush-log-at-trx-commit=0", "--innodb-buffer-pool-size=512M", *further]
        # A session that chooses the zone SYSTEM has summer time.
        quiet = {"stderr": subprocess.DEVNULL, "env": os.environ | {"TZ": "EST5EDT,M3.2.0,M11.1.0"}}
        with subprocess.Popen([program, *flags], **quiet) as process:
            server = MariaServer(f"{folder}/socket", process)
            try:
                wait_until(lambda: _listens(server.socket))
                with server.connect(database=None) as link:
                    link.query("CREATE DATABASE test CHARACTER SET utf8mb4")
                yield server
            finally:
                process.kill()


def trino_prefix():
    """Where conda-forge's trino-server and its Java are installed, if they are."""
    prefix = Path(os.environ.get("STREAMSPLIT_TEST_TRINO", Path(__file__).parents[1] / ".trino"))
    return prefix if (prefix / "opt/trino-server").is_dir() else None


@dataclass
class TrinoServer:
    port: int

    def url(self):
        return f"trino://tester@127.0.0.1:{self.port}/memory/default"

    def connect(self, **options):
        import trino

        place = {"catalog": "memory", "schema": "default", "timezone": "America/New_York"}
        return trino.dbapi.connect("127.0.0.1", self.port, "tester", **place | options)

    def is_ready(self):
        try:
            cursor = self.connect(max_attempts=1).cursor()
            # A node is listed a moment before it may run a catalog's queries.
            # A try that fails halfway leaves its table, so each has its own.
            name = f"ready_{time.monotonic_ns()}"
            cursor.execute(f"CREATE TABLE {name} AS SELECT 1 AS one").fetchall()
            return cursor.execute(f"SELECT * FROM {name}").fetchall() == [[1]]
        except Exception:
            return False


@contextmanager
def trino_server():
    """One node on loopback, with a catalog in memory."""
    prefix = trino_prefix()
    home = prefix / "opt/trino-server"
    server = TrinoServer(free_port())
    with tempfile.TemporaryDirectory(prefix="trino") as name:
        folder = Path(name)
        (folder / "etc/catalog").mkdir(parents=True)
        (folder / "etc/catalog/memory.properties").write_text(
            "connector.name=memory\nmemory.max-data-per-node=1GB"
        )
        # Loading every plugin would take most of the start.
        (folder / "plugin").mkdir()
        (folder / "plugin/memory").symlink_to(home / "plugin/memory")
        settings = {
            "node.environment": "test",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": server.port,
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://127.0.0.1:{server.port}",
        }
        lines = [f"{key}={value}" for key, value in settings.items()]
        (folder / "etc/config.properties").write_text("\n".join(lines))
        java = [prefix / "bin/java", "-Xmx3G", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1"]
        java += ["-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"]
        java += ["-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
        with (
            open(folder / "log", "w") as log,
            subprocess.Popen(java, cwd=folder, stdout=log, stderr=log) as process,
        ):
            try:
                wait_until(lambda: process.poll() is not None or server.is_ready(), seconds=240)
                assert process.poll() is None, (folder / "log").read_text()[-2000:]
                yield server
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
