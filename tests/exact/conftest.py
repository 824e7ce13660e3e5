from zlib import crc32

import pytest

from mprules.elimination import fronts


@pytest.fixture(autouse=True)
def by_rounds_in_half_the_tests(request, monkeypatch):
    """These models are so small that most would be one clique, and leave the rounds of a large one untried."""
    if crc32(request.node.name.encode()) % 2:
        monkeypatch.setattr(fronts, "FEW_EQUATIONS", 0)
