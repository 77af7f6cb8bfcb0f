from itertools import chain
from random import Random

import pytest

from dashboard.figures.percentiles import Ascending
from sessions.projections.daily.number_lists import run_of

random = Random(1)
RUNS = {
    "few": [[3, 1], [], [2]],
    "spread": [[random.randrange(-5, 2**62) for _ in range(random.randrange(300))] for _ in range(40)],
    "nearly all level": [[random.choice([7, 7, 7, 9]) for _ in range(900)] for _ in range(5)],
    "in step with the sample": [range(start, start + 20_000, 1000) for start in range(400)],
}


@pytest.mark.parametrize("name", RUNS)
def test_each_place_has_what_sorting_everything_would_put_there(name):
    expected = sorted(chain.from_iterable(RUNS[name]))
    runs, size = list(map(run_of, RUNS[name])), len(expected)
    for place in (0, 1, size // 20, size // 2, size * 19 // 20, size - 2, -1):
        assert Ascending(runs)[place] == expected[place]
        assert Ascending(runs).count_below(expected[place]) == expected.index(expected[place])
    assert list(Ascending(runs)) == expected
