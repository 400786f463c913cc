import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def standins():
    return Path(__file__).parent / "standins"


@pytest.fixture(scope="session")
def standin_program(standins):
    """The text of an executable that stands in for a program that needs an Intel GPU."""
    return lambda name: f"#!{sys.executable}\n{(standins / f'{name}.py').read_text()}"
