"""Results that are kept by content."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kgmill.io import memo
from kgmill.runtime.workers import Workers

RECIPE = memo.Recipe("kgmill.errors", ["numpy"], [], "settings")


def computed(folder, numbers, recipe=RECIPE, die_at=None):
    """Ask for a row for each number, check the rows, and return the numbers that were computed."""
    asked = []

    def work(texts):
        if str(die_at) in texts:
            raise KeyboardInterrupt
        asked.extend(map(int, texts))
        return np.repeat(np.array(texts, np.float32)[:, None], 256, axis=1)

    rows = memo.memoised(work, list(map(str, numbers)), np.float32, recipe, Workers(memo=folder), 10, "shards")
    assert np.array_equal(rows, np.tile(numbers, (256, 1)).T)
    return asked


def test_only_what_is_new_or_has_another_recipe_is_computed(tmp_path):
    assert computed(tmp_path, [1, 2]) == [1, 2]
    assert computed(tmp_path, [3, 2, 1]) == [3]
    (weights := tmp_path / "weights").write_text("first")
    for change in ({"module": "kgmill.settings"}, {"libraries": ["scipy"]}, {"files": [weights]}, {"settings": 2}):
        assert computed(tmp_path, [1], RECIPE._replace(**change)) == [1]
    weights.write_text("second")
    assert computed(tmp_path, [1], RECIPE._replace(files=[weights])) == [1]


def test_killed_work_resumes_after_its_last_finished_shard(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        computed(tmp_path, range(30), die_at=25)
    assert computed(tmp_path, range(30)) == list(range(20, 30))


def test_the_oldest_results_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(memo, "MOST_BYTES", 100_000)
    computed(tmp_path, range(300))
    assert (tmp_path / memo.RESULTS).stat().st_size < 130_000
    assert computed(tmp_path, [0, 299]) == [0]


def test_a_damaged_result_or_file_is_made_again(tmp_path):
    computed(tmp_path, [1, 2])
    file = tmp_path / memo.RESULTS
    file.write_bytes(file.read_bytes().replace(np.float32(2).tobytes() * 2, bytes(8), 1))
    assert computed(tmp_path, [1, 2]) == [2]
    file.write_text("no database")
    assert (computed(tmp_path, [1, 2]), computed(tmp_path, [1, 2])) == ([1, 2], [])


def test_several_writers_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda start: computed(tmp_path, range(start, start + 100)), [0, 50, 100, 150]))
    assert computed(tmp_path, range(250)) == []
