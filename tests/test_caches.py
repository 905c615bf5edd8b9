from hal_explore import caches


def test_the_entry_used_longest_ago_goes_first(monkeypatch):
    monkeypatch.setitem(caches.LIMITS, "plans", 2)
    dropped = []
    cache = caches.Cache("plans", dropped.append)
    cache.put("a", 1)
    cache.put("b", 2)
    assert cache.get_or_make("a", lambda: 0) == 1
    assert cache.values() == [1, 2]
    assert cache.get_or_make("c", lambda: 3) == 3
    assert (dropped, cache.get("b"), cache.get("a")) == ([2], None, 1)
