import dataclasses
import datetime
import os
import re

import pytest

from runtime.engine.sglang_flags import IGNORED, LIMITED, REFUSED
from runtime.process import flags
from runtime.process.flags import build_parser, parse_flags
from runtime.settings import Settings
from tests.support.pages import ROOT

ATTACHED = ["--engine-url", "http://127.0.0.1:1", "--model-path", "m"]
KEY = "k" * flags.MIN_ENCRYPTION_KEY_LENGTH


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("DESCANT_")]:
        monkeypatch.delenv(name)


def test_the_defaults_are_private():
    settings, notices = parse_flags([])
    assert (settings, notices) == (Settings(engine_flags=[]), [])
    assert settings.host == "127.0.0.1"
    assert not (settings.cors_origins or settings.image_hosts or settings.image_folder)


def test_an_sglang_command_line_works_with_a_notice_for_each_superseded_flag():
    settings, notices = parse_flags(
        [
            *("--model", "openai/gpt-oss-120b", "--tp", "4", "--tool-call-parser", "gpt-oss", "--host=0.0.0.0"),
            *("--cuda-graph-bs", "1", "2", "--enable-cache-report", "--mem-fraction-static=0.8", "--port", "8000"),
            *("--reasoning-parser=gpt-oss", "--api-key", "sesame", "--chunked-prefill-size", "-1"),
        ]
    )
    assert (settings.model_path, settings.host, settings.port) == ("openai/gpt-oss-120b", "0.0.0.0", 8000)
    passed = "--tp 4 --cuda-graph-bs 1 2 --mem-fraction-static=0.8 --chunked-prefill-size -1"
    assert " ".join(settings.engine_flags) == passed
    superseded = ["--tool-call-parser", "--enable-cache-report", "--reasoning-parser"]
    assert [notice.split()[0] for notice in notices] == superseded


def test_a_flag_that_would_do_nothing_or_less_gets_a_notice_and_the_start_goes_on():
    settings, notices = parse_flags(
        [
            *("--served-model-name", "a", "b", '--json-model-override-args={"a": 1}', "--is-embed", "--use-ray"),
            *('--mm-process-config={"b": 2}', "--enable-memory-saver", "--disaggregation-mode", "null", "--tp", "2"),
        ]
    )
    assert settings.served_model_names == ["a", "b"]
    assert settings.engine_flags == [
        *("--json-model-override-args", '{"a": 1}', "--mm-process-config", '{"b": 2}'),
        *("--enable-memory-saver", "--disaggregation-mode", "null", "--tp", "2"),
    ]
    assert [notice.split()[0] for notice in notices] == ["--is-embedding", "--use-ray", "--enable-memory-saver"]


def test_a_template_name_and_unusable_sampling_defaults_get_a_notice():
    preferred = '{"temperature": 0.2, "stop": ["a"]}'
    settings, notices = parse_flags(["--chat-template", "chatml", "--preferred-sampling-params", preferred])
    assert (settings.chat_template, settings.preferred_sampling_params) == (None, {"temperature": 0.2})
    assert "chatml is ignored" in notices[0] and notices[1].startswith("stop in --preferred-sampling-params")


def test_tool_servers_are_given_as_urls_or_in_sglangs_form():
    settings, notices = parse_flags(["--tool-server", "a:1,demo", "https://b/mcp", "--tool-server=c:port"])
    assert settings.tool_servers == ("http://a:1/sse", "https://b/mcp")
    assert [notice.split()[1] for notice in notices] == ["demo", "c:port"]


def test_hosts_and_origins_are_spelled_as_they_are_compared():
    settings, _ = parse_flags(["--image-host", "[0::1]:8080", "::1", "--cors-origin", "https://App.example/", "*"])
    assert (settings.image_hosts, settings.cors_origins) == (["[::1]:8080", "[::1]"], ["https://app.example", "*"])


def test_secrets_come_from_the_environment_unless_a_flag_gives_them(monkeypatch):
    variables = {"API_KEYS": "one, two\n", "ENCRYPTION_KEYS": KEY, "ENGINE_API_KEY": "three\n", "STORE": ""}
    for name, value in variables.items():
        monkeypatch.setenv(f"DESCANT_{name}", value)
    settings, _ = parse_flags([])
    assert (settings.api_keys, settings.encryption_keys) == (["one", "two"], [KEY])
    assert (settings.engine_api_key, settings.store) == ("three", None)
    assert not re.search(f"'two'|three|{KEY}", repr(settings))
    assert parse_flags(["--api-key", "a", "b", "--api-key", "c"])[0].api_keys == ["a", "b", "c"]


@pytest.mark.parametrize("value", ["", " ", "one,"])
def test_an_empty_secret_does_not_leave_the_server_open(monkeypatch, capsys, value):
    monkeypatch.setenv("DESCANT_API_KEYS", value)
    with pytest.raises(SystemExit):
        parse_flags([])
    assert "an API key is empty" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_gives_flags_that_the_command_line_overrides(tmp_path, encoding):
    lines = ["model-path: m", "port: 1", "tp_size: 2", "date: 2025-01-02", "strict-headers: true", "api-key: [a, b]"]
    lines += ["trust-remote-code: false", "default-chat-template-kwargs: {since: 2025-01-02, thinking: false}"]
    (tmp_path / "flags.yaml").write_text("\r\n".join(lines), encoding)
    assert parse_flags(["--port", "2", "--config", str(tmp_path / "flags.yaml")])[0] == Settings(
        model_path="m",
        port=2,
        date=datetime.date(2025, 1, 2),
        strict_headers=True,
        api_keys=["a", "b"],
        default_chat_template_kwargs={"since": "2025-01-02", "thinking": False},
        engine_flags=["--tp-size", "2"],
    )


@pytest.mark.parametrize(
    ("argv", "words"),
    [
        ([*ATTACHED, "--tp-size", "2"], "unrecognized arguments: --tp-size 2"),
        ([*ATTACHED, "--serverd-model-name", "m"], "unrecognized arguments"),
        (ATTACHED[:2], "needs --model-path"),
        (["--engine-url", "localhost:30000"], "invalid http(s) URL"),
        (["--engine-url", "http://127.0.0.1:30000/v1/", "--model", "m"], "leave out the /v1"),
        (["--engine-url", "http://"], "invalid http(s) URL"),
        (["--engine-url", "http://127.0.0.1:port"], "invalid http(s) URL"),
        (["--api", "sesame"], "in full (--api-key)"),
        (["--served-model=m"], "in full (--served-model-name)"),
        (["--api-key", ""], "is empty"),
        (["--disaggregation-mode", "prefill"], "behind its router"),
        (["--disaggregation-mo=decode"], "behind its router"),
        (["--encoder-only"], "generates no text"),
        (["--format", "chatml"], "invalid choice"),
        (["--port", "70000"], "invalid port"),
        (["--date", "02/01/2025"], "invalid YYYY-MM-DD"),
        (["--max-body-mb", "0"], "invalid positive int"),
        (["--drain-seconds", "nan"], "invalid non-negative float"),
        (["--encryption-key", "short"], "32 characters"),
        (["--image-host", "https://images.example/"], "HOST or HOST:PORT"),
        (["--cors-origin", "app.example"], "SCHEME://HOST"),
        (["--admin-api-key", ""], "--admin-api-key is empty"),
        (["--image-folder", "no-such-folder"], "no folder"),
        (["--chat-template", "no-such-file.jinja"], "no file"),
        (["--config", "no-such-file.yaml"], "not a readable YAML mapping"),
        (["--ssl-keyfile", "key.pem"], "needs --ssl-certfile"),
        (["--preferred-sampling-params", "[]"], "invalid JSON object"),
        (["--preferred-sampling-params", '{"top_p": "high"}'], "must be a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_ends_the_start_with_its_cause(capsys, argv, words):
    with pytest.raises(SystemExit, match="2"):
        parse_flags(argv)
    assert words in capsys.readouterr().err


def test_each_setting_has_a_flag_and_the_help_shows_no_superseded_one():
    parser = build_parser()
    assert {field.name for field in dataclasses.fields(Settings)} - {action.dest for action in parser._actions} == {
        "engine_flags"
    }
    assert not set(re.findall(r"--[\w-]+", parser.format_help())) & IGNORED.keys()


def test_the_page_has_every_variable_and_no_flag_that_is_gone():
    page = (ROOT / "docs" / "flags.md").read_text("utf-8")
    assert set(re.findall(r"DESCANT_\w+", page)) == set(flags.FROM_ENVIRONMENT.values())
    known = {flag for action in build_parser()._actions for flag in action.option_strings}
    assert set(re.findall(r"`(--[\w-]+)", page)) <= known | {*IGNORED, *LIMITED, *REFUSED}
