from rewrite.io.grammars import cached_parser

TEXT = "add(x, y, k=[1]) -> (z)"


def test_the_cache_gives_the_same_parser_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    wanted = cached_parser("graph.lark").parse(TEXT)
    (stored,) = (tmp_path / "oprewrite").iterdir()
    whole, restored = stored.read_bytes(), cached_parser("graph.lark")
    assert restored.source_path == "<deserialized>"
    assert restored.parse(TEXT) == wanted
    stored.write_bytes(whole.replace(b"head", b"tail"))
    assert cached_parser("graph.lark").parse(TEXT) == wanted
    assert stored.read_bytes().count(b"head") == whole.count(b"head")


def test_no_cache_can_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert cached_parser("graph.lark").parse(TEXT).data == "start"
