"""The kernel's tests on a build with AddressSanitizer, which also sees what raw pointers touch."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = [
    pytest.mark.full,
    pytest.mark.xdist_group("sanitizer"),
    pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc"),
]
# The table claims more cells than it has memory for, so the hot loop writes past its end.
OVERFLOW = """
import numpy as np
from streamsplit.engines import kernel
table = np.lib.stride_tricks.as_strided(np.zeros(1000), (1001, 1, 1), (8, 8, 8))
cells = kernel.Cells(np.array([1000], np.int32), np.array([0], np.int32))
kernel.add(table, cells, [None], [False])
"""


def library(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python in a copy of the project, whose kernel is built with the sanitizer."""
    folder = tmp_path_factory.mktemp("sanitized")
    for name in ("streamsplit", "tests"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)

    def run(*arguments, **variables):
        environment = {**os.environ, "PYTHONPATH": str(folder), **variables}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    flag = "-fsanitize=address"
    built = run("setup.py", "build_ext", "--inplace", CC="gcc", CFLAGS=f"{flag} -g1", LDFLAGS=flag)
    # The kernel is optional, so a build that fails still exits with 0.
    assert list(folder.glob("streamsplit/engines/kernel.*.so")), built.stderr
    return lambda *arguments: run(
        *arguments,
        # The sanitizer must come first, and must find the C++ library to let exceptions through.
        LD_PRELOAD=f"{library('libasan.so')} libstdc++.so.6",
        ASAN_OPTIONS="detect_leaks=0",
        # Their own allocators would hide where each array ends.
        PYTHONMALLOC="malloc",
        ARROW_DEFAULT_MEMORY_POOL="system",
    )


def test_the_kernel_stays_inside_its_memory(python):
    tests = (f"tests/engines/test_{name}.py" for name in ("kernel", "level"))
    result = python("-m", "pytest", "-q", "--capture=no", "--all", *tests)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout


def test_an_overflow_in_a_hot_loop_is_caught(python):
    report = python("-c", OVERFLOW).stderr
    assert "AddressSanitizer: heap-buffer-overflow" in report
    assert "add_block" in report
