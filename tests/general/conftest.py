import sys
from pathlib import Path

import pytest

from morphnode import Model

sys.path.append(str(Path(__file__).parent))  # for synthetic_shots.py


@pytest.fixture(scope="session")
def model():
    return Model()
