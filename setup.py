"""Builds the counting kernel. Without a C compiler the install goes on without it."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

# A fused multiply-add would round differently from numpy, and the key could lose its order.
FLAGS = ["-O3", "-funroll-loops", "-ffp-contract=off", "-fno-trapping-math", "-fno-strict-aliasing"]
kernel = Extension(
    "streamsplit.engines.kernel",
    ["streamsplit/engines/kernel.pyx"],
    extra_compile_args=["/fp:precise"] if sys.platform == "win32" else FLAGS,
)
[kernel] = cythonize([kernel], build_dir="build", compiler_directives={"boundscheck": False})
kernel.optional = True
setup(ext_modules=[kernel])
