"""The operating system's files, locks and processes, as the rest of Paceline uses them.

They are implemented in `worker`, because a device runs that package alone and needs them too.
"""

from paceline.worker.cleanup import remove_tree
from paceline.worker.logged import STORE_VARIABLE, TESTBED_VARIABLE
from paceline.worker.platforms import LINUX, WINDOWS, memory, scheduling
from paceline.worker.platforms.files import (
    PARTIAL_PREFIX,
    flush_folder,
    lock,
    locked,
    write_atomically,
)
from paceline.worker.platforms.processes import (
    PYTHON_PROGRAM,
    SCRIPTS_FOLDER,
    block_signals,
    can_redraw,
    describe_exit,
    quote,
    readable,
    termination_signals,
    write_launcher,
)
from paceline.worker.platforms.sandbox import kernel_can_confine
from paceline.worker.roots import (
    ASV_FILES,
    BENCHMARKS_FOLDER,
    CONFIG_FILE,
    OWN_FOLDER,
    TEST_FOLDERS,
    find_root,
    has_benchmark_files,
    is_benchmark_file,
    make_own_folder,
)

__all__ = [
    "ASV_FILES",
    "BENCHMARKS_FOLDER",
    "CONFIG_FILE",
    "LINUX",
    "OWN_FOLDER",
    "PARTIAL_PREFIX",
    "PYTHON_PROGRAM",
    "SCRIPTS_FOLDER",
    "STORE_VARIABLE",
    "TESTBED_VARIABLE",
    "TEST_FOLDERS",
    "WINDOWS",
    "block_signals",
    "can_redraw",
    "describe_exit",
    "find_root",
    "flush_folder",
    "has_benchmark_files",
    "is_benchmark_file",
    "kernel_can_confine",
    "lock",
    "locked",
    "make_own_folder",
    "memory",
    "quote",
    "readable",
    "remove_tree",
    "scheduling",
    "termination_signals",
    "write_atomically",
    "write_launcher",
]
