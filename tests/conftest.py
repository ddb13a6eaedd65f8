import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from streamsplit.search import budget
from tests import backends, rotation, servers
from tests.command import Command

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Otherwise it also draws the constants of whichever modules earlier tests happened to import.
providers._get_local_constants = lambda: providers._local_constants

# Tables would wrap to the width that a shell, or readline, has left here.
os.environ.pop("COLUMNS", None)

LOCAL_ENGINES = ["duckdb", "polars", "polars without the kernel", "sqlite"]
SERVER_ENGINES = [
    pytest.param(name, marks=pytest.mark.servers)
    for name in ("postgres", "spark", "mysql", "real mysql", "clickhouse", "trino")
]


def pytest_addoption(parser):
    parser.addoption("--wide", action="store_true", help="every input and server, not crossed")
    parser.addoption("--not-quick", action="store_true", help="leave out the quick run's cases")
    parser.addoption("--all", action="store_true", help="every case of every test")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        # One worker for each, so one JVM.
        if name := next((name for name in rotation.JVMS if name in item.nodeid), None):
            item.add_marker(pytest.mark.xdist_group(name))
    if not config.getoption("--all"):
        choose = rotation.wide_cases if config.getoption("--wide") else rotation.quick_cases
        chosen = set(choose(items))
        if config.getoption("--not-quick"):
            chosen -= set(rotation.quick_cases(items))
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def admin(postgres):
    import psycopg

    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def mariadb():
    with servers.mariadb_server() as server:
        yield server


@pytest.fixture(scope="session")
def maria_admin(mariadb):
    with mariadb.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def mysql():
    if not servers.mysql_program():
        pytest.skip("MySQL is not in .mysql or STREAMSPLIT_TEST_MYSQL; .ci/run installs it")
    with servers.mysql_server() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_admin(mysql):
    with mysql.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    """A client of the embedded ClickHouse, of which a process can have only one."""
    import clickhouse_connect

    folder = str(tmp_path_factory.mktemp("chdb"))
    with clickhouse_connect.get_client(interface="chdb", path=folder) as client:
        yield client


@pytest.fixture(scope="session")
def trino():
    if not servers.trino_prefix():
        pytest.skip("Trino is not in .trino or STREAMSPLIT_TEST_TRINO; .ci/run installs it")
    with servers.trino_server() as server:
        yield server


@pytest.fixture(scope="session")
def spark_port():
    return servers.free_port()


@pytest.fixture(scope="session")
def spark(tmp_path_factory, spark_port):
    """A local session, which also serves Spark Connect."""
    connect = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(spark_port),
    }
    session = (
        servers.spark_builder(tmp_path_factory.mktemp("spark")).config(map=connect).getOrCreate()
    )
    yield session
    session.stop()


def make_backend(request):
    folder = request.getfixturevalue("tmp_path")
    if request.param == "polars without the kernel":
        request.getfixturevalue("monkeypatch").setenv("STREAMSPLIT_NO_KERNEL", "1")
        return backends.Files("polars", folder)
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").url()
        return backends.Postgres(url, request.getfixturevalue("admin"))
    if request.param == "mysql":
        url = request.getfixturevalue("mariadb").url()
        return backends.MySQL(url, request.getfixturevalue("maria_admin"))
    if request.param == "real mysql":
        url = request.getfixturevalue("mysql").url()
        return backends.MySQL(url, request.getfixturevalue("mysql_admin"))
    if request.param == "clickhouse":
        return backends.ClickHouse(request.getfixturevalue("clickhouse"))
    if request.param == "trino":
        return backends.Trino(request.getfixturevalue("trino"))
    if request.param == "spark":
        return backends.Spark(request.getfixturevalue("spark"), folder)
    return (backends.SQLite if request.param == "sqlite" else backends.Files)(request.param, folder)


backend = pytest.fixture(make_backend, params=LOCAL_ENGINES + SERVER_ENGINES, name="backend")
local_backend = pytest.fixture(make_backend, params=LOCAL_ENGINES, name="local_backend")


@pytest.fixture(params=["duckdb", "polars"])
def engine(request):
    return request.param


def use_budget(monkeypatch, **sizes):
    for name in ("LOCAL", "REMOTE"):
        monkeypatch.setattr(budget, name, budget.Budget(**sizes))


@pytest.fixture
def tiny_budget(monkeypatch):
    """So that a few dozen rows need several rounds and cross batch edges."""
    use_budget(
        monkeypatch,
        sample=8,
        first_buckets=4,
        sums=64,
        values=3,
        held=0,
        small=0,
        batch=3,
        least_bits=2,
    )


@pytest.fixture
def small_budget(monkeypatch):
    """The same for a few thousand rows."""
    use_budget(
        monkeypatch,
        sample=256,
        first_buckets=64,
        sums=4096,
        values=200,
        held=50,
        small=0,
        batch=500,
        values_for_an_edge=2,
        reads_ahead=True,
    )


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("STREAMSPLIT_TEST_DATA"):
        pytest.skip("set STREAMSPLIT_TEST_DATA to the folder of public data sets")
    return Path(os.environ["STREAMSPLIT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def people():
    """Numbers, categories and missing values, with a class that depends on several of them."""
    random = np.random.default_rng(0)
    rows = 1_500
    score, age = random.normal(size=rows), random.integers(18, 80, rows)
    region = random.choice(["east", "north", "south", "west"], rows)
    risk = score + (age > 55) + 1.5 * (region == "south") + random.normal(size=rows)
    frame = pl.DataFrame(
        {"score": score, "age": age, "region": region, "y": (risk > 1).astype(int)}
    )
    return frame.with_columns(
        pl.when(pl.int_range(rows) % period > 0).then(pl.col(name))
        for name, period in (("score", 11), ("region", 17))
    )


@pytest.fixture
def cli(tmp_path):
    command = Command(tmp_path)
    yield command
    # A failed test must not leave an endless query behind.
    for process in command.started:
        process.kill()
