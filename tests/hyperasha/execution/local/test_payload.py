import threading

import numpy as np
import pytest

from hyperasha.execution.local import payload

BIG = np.arange(1_000_000.0).reshape(1000, 1000)


def round_trip(tmp_path, captured, **options):
    with (tmp_path / "payload").open("w+b") as file:
        payload.dump(lambda trial: captured, file, **options)
        return payload.load(file.fileno())[0](None), file.tell()


@pytest.mark.parametrize("array", [BIG, BIG.T, BIG[::2, ::-1]], ids=["C", "Fortran", "strided"])
def test_a_large_array_is_stored_once_and_mapped_read_only(tmp_path, array):
    (first, second), size = round_trip(tmp_path, [array, array])
    assert first is second
    assert np.array_equal(first, array)
    assert not first.flags.writeable
    assert size < array.nbytes * 1.01


def test_small_and_unusual_arrays_keep_their_type(tmp_path):
    arrays = [np.ones(5), np.ma.masked_less(BIG, 9), BIG.astype(object), BIG.astype("datetime64[s]")]
    copies, _ = round_trip(tmp_path, arrays)
    for copy, array in zip(copies, arrays, strict=True):
        assert (type(copy), copy.dtype) == (type(array), array.dtype)
        assert np.array_equal(copy, array)
    assert copies[0].flags.writeable


@pytest.mark.parametrize("part", [np.s_[:], np.s_[300:], np.s_[::-2, 5:]])
@pytest.mark.parametrize("same_disk", [True, False])
def test_a_memmap_is_copied_only_when_it_has_to_travel(tmp_path, part, same_disk):
    np.save(tmp_path / "data.npy", BIG)
    mapped = np.load(tmp_path / "data.npy", mmap_mode="r")[part]
    copy, size = round_trip(tmp_path, mapped, same_disk=same_disk)
    assert np.array_equal(copy, BIG[part])
    assert (size < 10_000) == same_disk


def test_changes_to_a_copy_on_write_memmap_reach_the_worker(tmp_path):
    np.save(tmp_path / "data.npy", BIG)
    mapped = np.load(tmp_path / "data.npy", mmap_mode="c")
    mapped[0, 0] = -1
    assert round_trip(tmp_path, mapped)[0][0, 0] == -1


def test_an_objective_that_cannot_be_pickled_is_named_with_the_way_out(tmp_path):
    with pytest.raises(TypeError, match=r"objective must be picklable.*lock.*InlinePool"):
        round_trip(tmp_path, threading.Lock())
