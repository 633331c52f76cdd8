"""`--config`: values mean what they say, and a slip leaves nothing open."""

import pytest

from runtime.process.flags import parse_flags


@pytest.fixture
def configured(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {})

    def parse(*texts):
        files = [tmp_path / f"{number}.yaml" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        return parse_flags([f"--config={file}" for file in files])[0]

    return parse


@pytest.mark.parametrize(
    "written",
    ["0123456", "0x1F", "1_000", "1:30", "3.10", "1e3", "+1", ".inf", "2025-01-02 03:04:05.0", "-dash", "a=b c"],
)
def test_a_value_is_taken_as_it_is_written(configured, written):
    settings = configured(f"api-key: {written}\nserved-model-name:\n- {written}\nrevision: {written}")
    assert (settings.api_keys, settings.served_model_names, settings.revision) == ([written], [written], written)


def test_so_are_lists_blocks_and_sglangs_values(configured):
    settings = configured(
        "api-key: [007, -x]\nserved-model-name: [no, 1.10]\nadmin-api-key: |\n  root\nrandom-seed: 010"
    )
    assert (settings.api_keys, settings.served_model_names) == (["007", "-x"], ["no", "1.10"])
    assert (settings.admin_api_key, settings.engine_flags) == ("root", ["--random-seed", "010"])


def test_false_switches_off_what_is_on_by_default(configured):
    for line in "prompt-control-tokens: false", "prompt_control_tokens: 'No'", "no-prompt-control-tokens: true":
        assert not configured(line).prompt_control_tokens
    assert not configured("share-cache: 'false'").share_cache


def test_null_and_an_empty_list_leave_an_ordinary_flag_unset(configured):
    assert configured("revision: null\ncors-origin: []\ntool-server: false\ntp-size: ~") == configured("")


def test_every_file_counts_and_may_merge_mappings(configured):
    settings = configured("api-key: a\nport: 1", "<<: {port: 2, revision: r}\nport: 3")
    assert (settings.api_keys, settings.port, settings.revision) == (["a"], 3, "r")


@pytest.mark.parametrize("value", ["", "# later", "~", "null", "[]", "''", "false", "no", "{a: b}", "${KEY}", "[a, ~]"])
@pytest.mark.parametrize("name", ["api-key", "admin-api-key", "sandbox-key", "store", "ssl-certfile"])
def test_a_protection_without_a_value_ends_the_start(configured, capsys, name, value):
    with pytest.raises(SystemExit):
        configured(f"{name}: {value}")
    assert name in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("retention-days:", "retention-days has no value"),
        ("api-key: sesame\napi_key: other", "api-key is given twice"),
        ("admin-api-key: [sesame, other]", "takes one value"),
        ("share-cache: sesame", "takes true or false"),
        ("config: other.yaml", "can't name another"),
        ("api-key: sesame: x", "not a readable YAML mapping"),
        ("- sesame", "not a readable YAML mapping"),
    ],
)
def test_a_mistake_is_named_without_its_value(configured, capsys, text, words):
    with pytest.raises(SystemExit):
        configured(text)
    message = capsys.readouterr().err
    assert words in message and "sesame" not in message
