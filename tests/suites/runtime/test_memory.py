import pytest

from suites.core import storage
from suites.runtime import memory


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_spare_memory_is_within_the_control_group(tmp_path, monkeypatch, membership, file):
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    storage.write(tmp_path / "cgroup", f"3:cpu:/job\n{membership}\n")
    storage.write(tmp_path / file, "max\n")
    assert memory.spare() > 0
    storage.write(tmp_path / file, "4096\n")
    assert memory.spare() == 0
