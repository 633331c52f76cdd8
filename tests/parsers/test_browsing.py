import random

import pytest

from parsers.browsing import CitingParser, Page, page_of, pages_by_cursor
from tests.support import o200k
from tests.support.every_format import SETUPS, ask
from tests.support.harmony import final, think
from tests.support.parsing import parse, respell

PAGES = {1: Page(1, "Tromsø", "https://wiki.example/a_(b)")}
LINK = "([wiki.example](https://wiki.example/a_%28b%29))"


def cited(text, rng=None, writes_links=True):
    model = SETUPS[0].load()
    tokens = respell(model.vocabulary, o200k.encode(think("【1†L1】") + final(text)), rng)
    parsed = parse(CitingParser(model.parser(ask()), PAGES, writes_links), tokens)
    assert parsed.reasoning == "【1†L1】"
    return parsed.text, [parsed.text[citation.start : citation.end] for citation in parsed.citations]


def test_marks_become_links_and_all_else_stays_whatever_the_tokens():
    rng = random.Random(0)
    marks = "【1†L9-L11】", "【1†L3】"
    others = "🦆 ", "【2†L1】", "【", "】", "【注】", "【1†" + "x" * 70 + "】", "†"
    for _ in range(100):
        pieces = rng.choices(marks + others, k=rng.randrange(1, 8))
        expected = "".join(LINK if piece in marks else piece for piece in pieces)
        assert cited("".join(pieces), rng) == (expected, [LINK] * sum(piece in marks for piece in pieces))


def test_a_shaped_answer_keeps_its_marks():
    assert cited('{"a": "b【1†L1】"}', writes_links=False) == ('{"a": "b【1†L1】"}', ["【1†L1】"])


@pytest.mark.parametrize(
    "shown", ["[0] a query\n", "Error: down", "[1] x (javascript:alert(1))", "[1] x (http:///)", ""]
)
def test_what_has_no_web_address_is_no_page(shown):
    assert page_of(shown) is None


def test_a_title_cannot_pass_for_the_address_and_matches_stand_for_their_page():
    title = "A (https://other.example/)"
    results = [f"[3] {title} (https://a.example/)\nL0: x", "[4] Find results (https://a.example//find?pattern=b c)"]
    pages = pages_by_cursor(filter(None, map(page_of, results)))
    assert pages == {cursor: Page(cursor, title, "https://a.example/") for cursor in (3, 4)}


def test_a_url_gets_back_the_escapes_that_the_browser_undid():
    assert page_of("[0] Tromsø (https://a.example/Tromsø city?q=1)").url == "https://a.example/Troms%C3%B8%20city?q=1"
