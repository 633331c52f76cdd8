"""What a tenant stored or adopted under schema 0004 stays its own in every later release. `version_4` never changes."""

from pathlib import Path

import pytest

from runtime.errors import ApiError
from runtime.store.conversations import ConversationStore
from runtime.tenants.tenant import owner_of_name
from tests.support.dumps import restore

DUMP = (Path(__file__).with_name("version_4") / "store.sql").read_text(encoding="utf-8")


@pytest.fixture
def store_url(store_url):
    return restore(DUMP, store_url, "0004")


@pytest.mark.parametrize("conversation_id", ["conv_of_the_key", "conv_of_the_tenant"])
async def test_the_tenant_reads_it_and_no_other_does(database, conversation_id):
    store = ConversationStore(database, None)
    assert await store.get(owner_of_name("search"), conversation_id) == {"id": conversation_id}
    with pytest.raises(ApiError, match="no conversation"):
        await store.get(owner_of_name("ads"), conversation_id)
