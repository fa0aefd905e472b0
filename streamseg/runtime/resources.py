"""Process-wide resources that all streams share: CPUs, the background pool and compiled kernels."""

import os
from concurrent.futures import Executor, ThreadPoolExecutor

lazy import numpy as np

lazy from streamseg.analysis.warmup import compile_analysis_kernels
lazy from streamseg.media.decode.sampling import is_global_change


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def create_background_pool() -> Executor:
    return ThreadPoolExecutor(max(1, get_cpu_count() // 2), thread_name_prefix="background")


def warm_up() -> None:
    """Compile every kernel, or load it from the cache, so that compilation delays no live frame."""
    compile_analysis_kernels()
    luma = np.zeros((1, 1), np.float32)
    is_global_change(luma, luma)
