from tests.commands.running import habitus


def test_without_a_terminal_the_demo_ends_by_itself_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = habitus("demo")
    assert f"Results: {tmp_path}" in done.stdout
    assert "Use --stay" in done.stdout
    assert "Dashboard:" not in done.stdout
    assert not done.stderr
    assert not list(tmp_path.iterdir())
