"""An approval that was spent under schema 0003 stays spent in every later release. `version_3` never changes."""

from pathlib import Path

import pytest

from runtime.store.approvals import ApprovalStore
from tests.support.dumps import CENTURY_DAYS, restore

DUMP = (Path(__file__).with_name("version_3") / "store.sql").read_text(encoding="utf-8")
SPENT = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def store_url(store_url):
    return restore(DUMP, store_url, "0003")


async def test_it_stays_spent_until_it_expires(database):
    store = ApprovalStore(database, CENTURY_DAYS * 86400)
    await store.purge()
    assert [await store.spend(key) for key in (SPENT, "new", "new")] == [False, True, False]
    await ApprovalStore(database, 0).purge()
    assert await store.spend(SPENT)
