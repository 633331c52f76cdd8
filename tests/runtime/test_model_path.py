import pytest

from parsers.errors import UnsupportedModelError
from runtime.model_files import pinned_revision, read_model_files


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
