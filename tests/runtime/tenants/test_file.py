import hashlib

import pytest

from runtime.errors import ApiError, StartupError
from runtime.settings import Settings
from runtime.telemetry.metrics import MOST_TENANT_LABELS, Metrics
from runtime.tenants.registry import Tenants

SECRET = "s3cr3t"


@pytest.fixture
def tenants_of(tmp_path):
    def read(text, **settings):
        (tmp_path / "tenants.yaml").write_text(text)
        return Tenants(Settings(tenants=tmp_path / "tenants.yaml", **settings))

    return read


def test_keys_are_taken_as_written_or_by_their_hash(tenants_of):
    hashed = hashlib.sha256(b"hidden").hexdigest().upper()
    tenants = tenants_of(f'2024:\n  keys: [0123456, no, "SHA256:{hashed}"]\n  weight: 2.5\nops: {{keys: 1e3}}\nidle:')
    found = [tenants.identify([key], {}) for key in (b"0123456", b"no", b"hidden", b"1e3")]
    assert [(tenant.name, tenant.weight) for tenant in found] == [("2024", 2.5)] * 3 + [("ops", 1)]
    assert {tenants.identify([key], {}) for key in (b"42798", b"", None, f"SHA256:{hashed}".encode())} == {None}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no tenant"),
        (f"- {SECRET}", "names no tenant"),
        (f"a: {SECRET}", "each tenant is written"),
        (f"{SECRET}: search", "each tenant is written"),
        (f"a:\n  keys: {SECRET},other", "write several as"),
        (f"a:\n  keys:\n    {SECRET}\n    other", "write several as"),
        ("a:\n  keys: $KEY_1\n", "variables are not expanded"),
        (r'"\ud800": {keys: [k]}', "a tenant's name"),
        (r'a: {keys: ["\ud800"]}', "a: keys"),
        (r'a: {keys: ["\UFFFFFFFF"]}', "not YAML"),
        (r'a: {keys: ["\U00110000"]}', "not YAML"),
        (f"a: {{{SECRET}: 1}}", "its fields can be keys"),
        (f"a:\n  keys: [*{SECRET}]", "line 2 is not YAML"),
        (f"a:\n  keys: [{SECRET}\nb:", "is not YAML"),
        ("a:\n  keys:\n", "a key is blank"),
        ("a:\n  keys: [null]\n", "a key is blank"),
        ("a:\n  keys: ${KEY}\n", "variables are not expanded"),
        (f"a: {{keys: ['sha256:{SECRET}']}}", "64 hexadecimal digits"),
        (f"a: {{keys: [{SECRET}]}}\nb: {{keys: [{SECRET}]}}", "a and b have the same key"),
        (f"a: {{keys: [{SECRET}]}}\na: {{keys: [other]}}", "given twice"),
        ("a: {weight: 0}", "a: weight"),
        ("a: {weight: nan}", "a: weight"),
        ("a: {max_concurrent_requests: 0}", "a: max_concurrent_requests"),
    ],
)
def test_a_broken_file_names_its_fault_and_no_key(tenants_of, text, cause):
    with pytest.raises(StartupError, match=cause) as refused:
        tenants_of(text)
    assert SECRET not in str(refused.value)


def test_a_gateway_names_the_tenant_and_no_other_key_can(tenants_of):
    tenants = tenants_of(
        "proxy: {keys: [G], tenant_header: X-Team, weight: 3}\nsearch: {keys: [S], label: t1}\nads: {keys: [A]}"
    )
    search = tenants.identify([b"S"], {b"x-team": b"ads"})
    assert (search.name, search.label) == ("search", "t1")
    assert tenants.identify([b"G"], {b"x-team": b"search"}) == search
    ann, bob = (tenants.identify([b"G"], {b"x-team": name}) for name in (b"ann@example.com", "böb".encode()))
    assert (ann.name, ann.label, ann.weight, bob.name) == ("ann@example.com", "proxy", 3, "böb")
    assert len({ann.owner, bob.owner, search.owner}) == 3
    with pytest.raises(ApiError, match="x-team has to name a tenant"):
        tenants.identify([b"G"], {})


def test_each_api_key_is_a_tenant_that_is_named_by_its_position():
    tenants = Tenants(Settings(api_keys=["one", "two"]))
    assert [tenants.identify([key], {}).label for key in (b"two", b"one")] == ["key-2", "key-1"]


def test_a_late_reading_of_the_store_undoes_no_adoption(tenants_of):
    tenants = tenants_of("search: {keys: [S]}")
    [(former_owner, owner)] = tenants.unsaved_adoptions.items()
    for reading in {former_owner: owner}, {}:
        tenants.note_adoptions(reading)
    assert list(tenants.former_owners(owner)) == [former_owner]


def test_the_labels_are_bounded():
    metrics = Metrics()
    for number in range(MOST_TENANT_LABELS + 10):
        metrics.count_for_tenant(f"team {number}", {"output": 1})
    assert metrics.exposition().count(b"\ndescant_tenant_tokens_total") == MOST_TENANT_LABELS + 1
    assert b'{kind="output",tenant="(others)"} 10.0' in metrics.exposition()
