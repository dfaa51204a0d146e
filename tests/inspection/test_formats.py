"""The parsers: what is written is read back, and no damage gets past their two errors."""

import os
import random
import struct
import tempfile
import tracemalloc
from collections import Counter

import pytest
import zstandard

from gfxgate.inspection import binaries, bundles, kpack
from gfxgate.inspection.region import Damaged, Region, UnknownLayout
from standins import binaries as write

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
TARGETS = (
    "gfx900 gfx90a:xnack+ gfx942:sramecc+:xnack- gfx1100 gfx9-4-generic gfx1250-strict".split()
)


@pytest.fixture
def region():
    with tempfile.TemporaryFile() as stream:

        def of(data):
            stream.seek(0)
            stream.truncate()
            stream.write(data)
            return Region.whole(stream)

        yield of


def some_bundles(chance):
    sets = [chance.sample(TARGETS, chance.randint(1, 6)) for _ in range(chance.randint(1, 4))]
    row = b""
    for targets in sets:
        # Code may hold the magic of a bundle, so only sizes can tell where the next one starts.
        code = chance.choice([b"CCOB", b"__CLANG_OFFLOAD_BUNDLE__"]) + chance.randbytes(40)
        data = write.bundle(targets, code)
        if chance.random() < 0.6:
            data = write.compressed(data, chance.choice([2, 3]), chance.choice([0, 1]))
        row += write.padded(data, chance.choice([1, 8, 512]))
    return row, Counter(map(frozenset, sets))


def read_library(file):
    binary = binaries.read(file)
    if binary.kpack_reference:
        return binary.needed, kpack.read_reference(binary.kpack_reference)
    return binary.needed, binary.bundles and bundles.read(binary.bundles)


@pytest.mark.parametrize("library", [write.elf, write.pe])
def test_a_library_reads_back(region, library):
    chance = random.Random(1)
    for _ in range(40):
        row, expected = some_bundles(chance)
        needed = tuple(f"lib{n}.dll" for n in range(chance.randint(0, 5)))
        assert read_library(region(library(needed, row))) == (needed, expected)


def test_an_archive_reads_back(region):
    chance = random.Random(2)
    for _ in range(40):
        contents = {f"lib/a#{n}.so": chance.sample(TARGETS, chance.randint(1, 6)) for n in range(3)}
        found = kpack.read_archive(region(write.kpack(contents)))
        assert found == {name: frozenset(own) for name, own in contents.items()}


def samples(chance):
    row, split = some_bundles(chance)[0], write.reference("a", "a_@GFXARCH@.kpack")
    for library in (write.elf, write.pe):
        yield read_library, library(["a.dll", "b.dll"], row)
        yield read_library, library(["a.dll"], split=split)
    yield bundles.read, row
    yield kpack.read_archive, write.kpack({"a": TARGETS})


def test_damage_is_one_of_two_errors(region):
    chance, raised = random.Random(3), Counter()
    extremes = [b"\xff" * 8, bytes(4), b"\xff\xff\xff\x7f", b"\xdd\xff\xff\xff\xff", b"\x91" * 8]
    for _ in range(ROUNDS):
        for read, sound in samples(chance):
            data = bytearray(sound)
            for _ in range(chance.randint(1, 4)):
                at = chance.choice([chance.randrange(4, len(data)), chance.randrange(4, 64)])
                new = chance.choice([chance.randbytes(1), chance.choice(extremes)])
                data[at : at + len(new)] = new
            try:
                read(region(data))
            except (Damaged, UnknownLayout) as error:
                raised[type(error)] += 1
    assert raised.keys() == {Damaged, UnknownLayout}


def test_a_file_that_is_cut_short_is_damaged(region):
    chance = random.Random(4)
    for read, sound in samples(chance):
        for _ in range(25 if read is not bundles.read else 0):
            with pytest.raises(Damaged):
                read(region(sound[: chance.randrange(4, len(sound))]))


def patched(data, at, number):
    return data[:at] + struct.pack("<Q", number) + data[at + 8 :]


PLAIN = write.bundle(["gfx1100"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (patched(PLAIN, 24, 1 << 60), "over the limit of 256 entries"),
        (patched(PLAIN, 48, 1 << 60), "over the limit of 256 bytes"),
        (PLAIN[:-1], "gfx1100 lies past the end of its bundle"),
        (write.compressed(PLAIN)[:-1], "a compressed bundle lies past the end"),
        (patched(write.compressed(PLAIN), 8, 0), "a compressed bundle lies past the end"),
        (patched(write.compressed(PLAIN), 32, 0), "does not unpack"),
    ],
)
def test_a_wrong_size_is_named(region, data, message):
    with pytest.raises(Damaged, match=message):
        bundles.read(region(data))


def test_a_table_past_its_limit_is_refused(region):
    many = {f"{number:x}": [] for number in range(bundles.MOST_BUNDLES + 1)}
    with pytest.raises(Damaged, match="over the limit of 100,000 bundles"):
        kpack.read_archive(region(write.kpack(many)))
    with pytest.raises(Damaged, match="over the limit of 4,096 KB"):
        kpack.read_archive(region(write.kpack({"a" * (4 << 20): TARGETS})))
    with pytest.raises(Damaged, match="over the limit of 64 KB"):
        kpack.read_reference(region(write.reference("a" * (64 << 10), "a.kpack")))


def test_a_bundle_that_unpacks_to_gigabytes_is_read_in_little_memory(region):
    packer = zstandard.ZstdCompressor(level=1).compressobj()
    packed = packer.compress(PLAIN) + packer.compress(bytes(1 << 17))
    packed += packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    packed += b"\x02\x00\x10\x00" * 32_768  # Each of these blocks stands for 128 KB of zeros.
    header = struct.pack("<4sHHQQQ", b"CCOB", 3, 1, 32 + len(packed), 4 << 30, 0)
    tracemalloc.start()
    try:
        assert bundles.read(region(header + packed)) == {frozenset(["gfx1100"]): 1}
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
