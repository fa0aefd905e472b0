"""External programs that some tests need."""

import shutil

import pytest


def require_program(name):
    """The program's path; the test is skipped if it is not on PATH."""
    return shutil.which(name) or pytest.skip(f"needs the program {name} on PATH")
