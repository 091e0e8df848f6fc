from morphnode_cli import build_addon


def test_build_without_pip_names_the_extra(run_cli, monkeypatch, tmp_path):
    monkeypatch.setattr(build_addon, "find_spec", lambda _: None)
    run_cli("build-addon", "-o", tmp_path / "dist", expected_error='".[addon]"')
    assert not (tmp_path / "dist").exists()
