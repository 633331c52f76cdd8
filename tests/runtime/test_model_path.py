import pytest
from huggingface_hub import constants

from parsers.errors import UnsupportedModelError
from runtime.model_files import pinned_revision, read_model_files, small_files_folder


@pytest.mark.parametrize("find", [read_model_files, lambda path: pinned_revision(path, None)], ids=["read", "pin"])
@pytest.mark.parametrize(
    ("path", "cause"),
    [("missing", "there is no folder"), ("a.gguf", "is in GGUF"), (".", "is in GGUF"), ("a.bin", "is a file")],
)
def test_a_path_that_holds_no_checkpoint_gets_its_cause(tmp_path, find, path, cause):
    (tmp_path / "a.gguf").touch()
    (tmp_path / "a.bin").touch()
    with pytest.raises(UnsupportedModelError, match=cause):
        find(str(tmp_path / path))


def test_a_cached_model_is_read_offline_without_its_list_of_files(tmp_path, monkeypatch):
    commit, model = "a" * 40, tmp_path / "models--acme--small"
    (model / "snapshots" / commit).mkdir(parents=True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert small_files_folder("acme/small", commit) == model / "snapshots" / commit
