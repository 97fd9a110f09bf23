import pytest

from paceline.stats.paired.core_sharing import should_share_core

NOISY = [(2.0, 2.6), (2.8, 2.1), (2.2, 2.3), (3.0, 2.4)]


@pytest.mark.parametrize(
    ("wall", "busy", "shared"),
    [
        (NOISY, (1.0, 1.0), True),
        (NOISY[:3], (1.0, 1.0), False),
        ([(2.0, 2.2), (2.0, 2.21)] * 2, (1.0, 1.0), False),
        (NOISY, (0.5, 0.5), False),
        (NOISY, (1.0, 0.975), False),
        (NOISY, (1.9, 1.9), False),
    ],
    ids=["computes", "too early", "quiet machine", "sleeps", "head waits a little", "threaded"],
)
def test_only_noisy_pure_computation_shares_a_core(wall, busy, shared):
    processor = [(base * busy[0], head * busy[1]) for base, head in wall]
    assert should_share_core(wall, processor, 0.02) == shared
