import pytest
import torch

pytest.register_assert_rewrite("tests.unified.cases")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
