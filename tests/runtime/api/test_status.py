import pytest

from tests.support import o200k, wire


def test_probes(http):
    assert (http.get("/health").json(), http.get("/ready").json()) == ({"status": "ok"}, {"status": "ready"})


def test_the_sdk_lists_and_retrieves_the_model(server):
    with server.sdk() as sdk:
        model = sdk.models.list().data[0]
        assert (model.id, model.max_model_len) == ("gpt-oss", o200k.CONTEXT - 6)
        assert sdk.models.retrieve("gpt-oss") == model
    assert wire.error_of(server.http.get("/v1/models/org/other"), 404)["code"] == "model_not_found"


@pytest.mark.parametrize("path", ["/generate", "/abort_request", "/update_weights_from_disk", "/docs"])
def test_sglangs_native_routes_are_not_exposed(http, path):
    assert wire.error_of(http.get(path), 404)["code"] == wire.error_of(http.post(path), 404)["code"] == "not_found"


def test_a_wrong_method_is_told_the_right_one(http):
    response = http.get(wire.CHAT)
    assert (wire.error_of(response, 405)["code"], response.headers["allow"]) == ("method_not_allowed", "POST")
