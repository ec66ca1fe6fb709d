import pytest

from hierq.likelihood.compile import cache

SOURCE = "def double(x):\n    return 2 * x\n"
DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:40] + bytes(len(content[40:-8])) + content[40:][-8:],
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    return tmp_path


@pytest.mark.parametrize("damage", DAMAGE)
def test_bytes_are_built_once_and_again_after_damage(folder, damage):
    built = []

    def build():
        built.append(1)
        return bytes(range(200))

    assert cache.cached_bytes("a", build) == cache.cached_bytes("a", build) == bytes(range(200))
    assert len(built) == 1
    (file,) = folder.glob("*.bin")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert cache.cached_bytes("a", build) == cache.cached_bytes("a", build) == bytes(range(200))
    assert len(built) == 2
    assert cache.cached_bytes("b", lambda: b"other") == b"other"


@pytest.mark.parametrize("signature", [(), ("int64(int64)",)], ids=["lazy", "eager"])
def test_a_damaged_file_of_numba_is_rebuilt(folder, signature):
    def hits():
        build = cache.numba.njit(*signature, cache=True)
        function = cache.compiled(SOURCE, lambda module: build(module.double))
        assert function(21) == 42
        return sum(function.stats.cache_hits.values())

    assert (hits(), hits()) == (0, 1)
    for suffix, damage in [("nbc", "zeroed"), ("nbi", "cut short"), ("py", "emptied"), ("sum", "emptied")]:
        for file in folder.rglob(f"*.{suffix}"):
            file.write_bytes(DAMAGE[damage](file.read_bytes()))
        assert hits() == 0 or suffix == "py"
        assert hits() == 1
