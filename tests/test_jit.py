"""The kernel cache, and its isolation from a host program's numba code. Each test runs new processes."""

import os
import subprocess
import sys

import pytest

KERNEL_PROGRAM = """
import logging, sys
import numba
from streamseg.jit import kernel

logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")

@kernel
def double(x):
    return 2 * x

print(double(2), sum(double.stats.cache_hits.values()), "numba.np.linalg" in sys.modules)
"""
HOST_PROGRAM = """
@numba.experimental.jitclass([("value", numba.int64)])
class Counter:
    def __init__(self, value):
        self.value = value

print(Counter(3).value, repr(numba.config.CACHE_DIR))
"""
ARRAY_PROGRAM = """
import sys
import numpy as np
from streamseg.jit import kernel

@kernel
def copy_and_sum(source, length):
    target = np.zeros(length)
    target[:] = source
    return np.sum(target) + np.argmax(target)

print(copy_and_sum(np.arange(3.0), 3))
try:
    copy_and_sum(np.arange(3.0), 2)
except ValueError as error:
    print(error)
print([name for name in ("numba.np.arrayobj", "scipy.linalg") if name in sys.modules])
"""
CALLER_PROGRAM = """
import numpy as np
from numba.core.runtime import rtsys
from streamseg.jit import kernel

@kernel
def create_ones(length):
    return np.ones(length)

@kernel
def sum_ones(length):
    return create_ones(length).sum()

print(create_ones(2).tolist(), sum(create_ones.stats.cache_hits.values()), rtsys._init)
"""
CACHE_MISS = ["compiling kernels; later runs load them from a cache", "4 0 True"]
CACHE_HIT = ["4 1 False"]  # a hit does not import the compiler


def run_program(directory, source):
    (directory / "program.py").write_text(source)
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    home = str(directory / "home")
    environment |= {"TMPDIR": str(directory), "HOME": home, "XDG_CACHE_HOME": home}
    command = [sys.executable, directory / "program.py"]
    return subprocess.check_output(command, env=environment, text=True).splitlines()


@pytest.fixture
def uncacheable_directory(tmp_path):
    """Regular files at the paths of numba's cache directories make them unwritable, even for root."""
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    return tmp_path


def test_kernels_are_cached_in_a_temporary_directory_if_no_other_is_writable(uncacheable_directory):
    assert run_program(uncacheable_directory, KERNEL_PROGRAM) == CACHE_MISS
    assert run_program(uncacheable_directory, KERNEL_PROGRAM) == CACHE_HIT


def test_a_temporary_directory_that_others_can_write_is_not_used(uncacheable_directory):
    shared_directory = uncacheable_directory / f"streamseg-kernels-{os.getuid()}"
    shared_directory.mkdir()
    shared_directory.chmod(0o777)
    assert run_program(uncacheable_directory, KERNEL_PROGRAM) == ["4 0 True"]
    assert not list(shared_directory.iterdir())


def test_a_cached_array_kernel_returns_and_raises_without_the_compiler_modules(tmp_path):
    result, error_message, _ = run_program(tmp_path, ARRAY_PROGRAM)
    assert result == "5.0"
    assert run_program(tmp_path, ARRAY_PROGRAM) == [result, error_message, "[]"]


def test_a_new_kernel_links_a_cached_one_and_is_cached_itself(tmp_path):
    source = CALLER_PROGRAM + "import os\nif os.path.exists(__file__ + '.call'): print(sum_ones(3))"
    assert run_program(tmp_path, source) == ["[1.0, 1.0] 0 True"]
    (tmp_path / "program.py.call").touch()
    for _ in range(2):  # `sum_ones` is compiled, then loaded
        assert run_program(tmp_path, source) == ["[1.0, 1.0] 1 False", "3.0"]


def test_a_host_program_keeps_its_jitclass_and_cache_directory(uncacheable_directory):
    assert run_program(uncacheable_directory, KERNEL_PROGRAM + HOST_PROGRAM) == [*CACHE_MISS, "3 ''"]
