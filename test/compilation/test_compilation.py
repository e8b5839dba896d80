import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptive_robot.compilation import can_compile, compilable, compile_kernel
from adaptive_robot.compilation.primitives import WORD_MASK, copy_arrays, count_trailing_zeros
from adaptive_robot.core.rng import derive, derive_fast, to_random_index, uniform

pytestmark = pytest.mark.skipif(not can_compile(), reason="Numba is not installed")


@compilable
def draw_random_values(key, label):
    return (
        derive(key, label),
        derive_fast(key, label),
        uniform(key, label),
        to_random_index(key, 1000),
        count_trailing_zeros(key | 1 << 62),
    )


@given(st.integers(0, WORD_MASK), st.integers(-(2**40), 2**40))
def test_compiled_and_plain_python_rng_give_same_values(key, label):
    assert compile_kernel(draw_random_values) is not draw_random_values
    assert compile_kernel(draw_random_values)(key, label) == draw_random_values(key, label)


class MixedDtypeState(NamedTuple):
    flags: np.ndarray
    table: np.ndarray


@compilable
def copy_state(source, target):
    copy_arrays(source, target)


def test_state_with_mixed_dtypes_is_copied():
    source = MixedDtypeState(np.array([True, False, True]), np.arange(6.0).reshape(2, 3))
    target = MixedDtypeState(np.zeros(3, bool), np.zeros((2, 3)))
    compile_kernel(copy_state, source, target)(source, target)
    assert all(map(np.array_equal, source, target))


class UndecoratedTuple(NamedTuple):
    size: int

    def get_size(self):
        return self.size


@compilable
def call_get_size(instance):
    return instance.get_size()


def test_kernel_with_undecorated_argument_class_is_not_compiled():
    assert compile_kernel(call_get_size, UndecoratedTuple(2)) is call_get_size


@compilable
def index_from_end(array, offset):
    return array[-offset]


def test_user_code_supports_negative_indices():
    assert compile_kernel(index_from_end)(np.arange(5), 2) == 3


DOMAIN_TEMPLATE = """
from typing import NamedTuple
from adaptive_robot.compilation import compilable
import constants
from constants import FACTOR, Level, get_jitted_value

@compilable
def get_offset():
    return {offset}

@compilable
class Rules(NamedTuple):
    {fields[0]}: int
    {fields[1]}: int

    def compute_value(self):
        return self.a * FACTOR + get_offset() + constants.TABLE[0] + Level.ONE + get_jitted_value()
"""
CONSTANTS_TEMPLATE = """
import enum, numba, numpy
FACTOR = {factor}
TABLE = numpy.array([{array_value}])
Level = enum.IntEnum("Level", dict(ONE={enum_value}))
get_jitted_value = numba.njit(lambda: {jitted_value})
"""
TEMPLATE_DEFAULTS = {
    "factor": 10,
    "offset": 1,
    "fields": ("a", "b"),
    "array_value": 0,
    "enum_value": 0,
    "jitted_value": 0,
}
KERNEL_SOURCE = """
from adaptive_robot.compilation import compilable

@compilable
def evaluate_rules(rules):
    return rules.compute_value()
"""
MAIN_SOURCE = """
from adaptive_robot import compilation
from domain import Rules
from kernel import evaluate_rules
dispatcher = compilation.compile_kernel(evaluate_rules, Rules(3, 4))
print(dispatcher(Rules(3, 4)), len(dispatcher.stats.cache_hits))
"""
MAIN_COMMAND = [sys.executable, "-Bc", MAIN_SOURCE]


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """An empty directory that subprocesses use as Numba's cache."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def write_sources(write_file):
    """A function that writes the modules that ``MAIN_SOURCE`` imports, with any overrides."""
    write_file(KERNEL_SOURCE, "kernel.py")

    def write_sources(**overrides):
        write_file(CONSTANTS_TEMPLATE.format(**TEMPLATE_DEFAULTS | overrides), "constants.py")
        write_file(DOMAIN_TEMPLATE.format(**TEMPLATE_DEFAULTS | overrides), "domain.py")

    return write_sources


def run_kernel(directory):
    """Run ``MAIN_SOURCE`` in a subprocess, and return the kernel's result and its cache hits."""
    result, hit_count = subprocess.check_output(MAIN_COMMAND, cwd=directory, text=True).split()
    return int(result), int(hit_count)


@pytest.mark.usefixtures("cache_directory")
def test_cache_is_reused_and_invalidated_by_any_dependency(write_sources, tmp_path):
    def run_variant(**overrides):
        write_sources(**overrides)
        return run_kernel(tmp_path)

    assert run_variant() == (31, 0)
    assert run_variant() == (31, 1)
    assert run_variant(offset=2) == (32, 0)
    assert run_variant(factor=20) == (61, 0)
    assert run_variant(fields=("b", "a")) == (41, 0)
    for name in ("array_value", "enum_value", "jitted_value"):
        assert run_variant(**{name: 5}) == (36, 0)


def test_concurrent_processes_compile_once_and_tolerate_full_disk(write_sources, tmp_path):
    write_sources()

    def start_process(cache_name, *command_prefix):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache_name)}
        command = [*command_prefix, *MAIN_COMMAND]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE)

    processes = [
        start_process("shared"),
        start_process("shared"),
        start_process("full", "prlimit", "--fsize=0"),
    ]
    *shared_outputs, full_disk_output = (process.communicate()[0] for process in processes)
    assert sorted(shared_outputs) == [b"31 0\n", b"31 1\n"]
    assert full_disk_output == b"31 0\n"


CORRUPTIONS = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[:200] + bytes(len(data[200:-200])) + data[200:][-200:],
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_corrupt_cache_file_is_recompiled_and_replaced(
    suffix, write_sources, tmp_path, cache_directory
):
    write_sources()
    run_kernel(tmp_path)
    for name, corrupt in CORRUPTIONS.items():
        (path,) = cache_directory.glob(f"*/*.{suffix}")
        path.write_bytes(corrupt(path.read_bytes()))
        assert run_kernel(tmp_path) == (31, 0), name
    assert run_kernel(tmp_path) == (31, 1)


@pytest.mark.parametrize("arguments", [["check"], ["validate", "--episodes=1", "--set=steps=2"]])
def test_numba_import_failure_is_reported_with_its_cause(arguments, write_file, tmp_path):
    write_file("raise AttributeError('no attribute Tracer')", "numba.py")
    command = [sys.executable, "-m", "adaptive_robot", *arguments, "clinic"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "AttributeError: no attribute Tracer" in " ".join(result.stdout.split())


NESTED_TYPES_SOURCE = """
import sys
from typing import NamedTuple
from adaptive_robot import compilation
from adaptive_robot.compilation import compilable, out_of_line

class Wrapper(NamedTuple):
    inner: tuple

@compilable
class One(NamedTuple):
    a: int
    def get_value(self):
        return 1

@compilable
class Two(NamedTuple):
    a: int
    def get_value(self):
        return 2

@out_of_line
def get_inner_value(wrapper):
    return wrapper.inner.get_value()

for name in sys.argv[1:]:
    wrapper = Wrapper(globals()[name](0))
    print(compilation.compile_kernel(get_inner_value, wrapper)(wrapper))
"""


@pytest.mark.usefixtures("cache_directory")
def test_cached_kernels_that_differ_only_in_nested_type_do_not_share_symbols(write_file):
    script_path = write_file(NESTED_TYPES_SOURCE, "nested_types.py")
    for class_names, expected in ((["One"], ["1"]), (["Two"], ["2"]), (["One", "Two"], ["1", "2"])):
        output = subprocess.check_output([sys.executable, script_path, *class_names], text=True)
        assert output.split() == expected
