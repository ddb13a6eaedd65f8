import pytest

import streamsplit as ss
from tests.sinks import databases


@pytest.fixture(
    params=databases.cases("duckdb", "sqlite", "postgres", "mariadb", "mysql", "clickhouse")
)
def database(request, tmp_path):
    return databases.opened(request, tmp_path)


@pytest.fixture(scope="module")
def rows(people):
    return people.with_row_index("id")


@pytest.fixture(scope="module")
def tree(people):
    return ss.grow_tree(people, "y")
