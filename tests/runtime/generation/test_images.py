import asyncio
import random
from urllib.parse import quote_from_bytes

import pytest
from yarl import URL

from parsers.errors import InvalidRequestError
from runtime.hosts import host_entry
from runtime.limits import MAX_IMAGE_BYTES, MAX_IMAGE_REDIRECTS
from runtime.prompting import images
from runtime.prompting.images import ImageSources
from tests.support.pictures import ImageHost, data_url, picture

RED = picture()


@pytest.fixture
def host():
    hops = {f"/hop{count}": f"/hop{count - 1}" for count in range(1, MAX_IMAGE_REDIRECTS + 2)}
    with ImageHost({"/hop0": RED, "/red.png": RED, "/endless": None} | hops) as running:
        yield running


@pytest.fixture
def sources(host, tmp_path):
    (tmp_path / "images").mkdir()
    return ImageSources([host.authority], tmp_path / "images")


async def refusal(sources, *urls):
    with pytest.raises(InvalidRequestError) as refused:
        await sources.load_all(urls)
    assert refused.value.code == "invalid_image"
    return str(refused.value)


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp", "gif"])
async def test_a_data_url_always_works_and_is_labelled_by_its_content(kind):
    content = picture(kind=kind)
    spellings = data_url(content, "unknown"), f"data:,{quote_from_bytes(content)}", data_url(content) + "\r\n"
    assert await ImageSources().load_all(spellings) == [data_url(content, kind)] * 3


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (data_url(b"text"), "not a PNG"),
        (data_url(picture(kind="BMP")), "not a PNG"),
        (data_url(RED[:45]), "truncated"),
        ("data:image/png;base64,a", "base64"),
        ("red.png", "must start with"),
        ("", "must start with"),
    ],
    ids=lambda value: value[:30],
)
async def test_what_is_no_image_is_refused(url, words):
    assert words in await refusal(ImageSources(), url)


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp", "gif"])
async def test_a_damaged_image_is_loaded_or_refused(kind):
    rng, content = random.Random(kind), picture(kind=kind)
    damaged = [bytes(rng.randrange(256) if rng.random() < 0.02 else byte for byte in content) for _ in range(50)]
    results = await asyncio.gather(*(ImageSources().load(data_url(each)) for each in damaged), return_exceptions=True)
    assert {type(result) for result in results} == {str, InvalidRequestError}


async def test_too_many_pixels_are_refused_undecoded():
    assert "pixels" in await refusal(ImageSources(), data_url(picture(0, size=(8001, 8000), mode="1")))


async def test_hosts_and_files_are_off_by_default(host, tmp_path):
    (tmp_path / "red.png").write_bytes(RED)
    assert "--image-host" in await refusal(ImageSources(), f"{host.url}/red.png")
    assert "--image-folder" in await refusal(ImageSources(), (tmp_path / "red.png").as_uri())
    assert not host.requested


async def test_a_host_is_allowed_on_one_port_or_on_all(host):
    with ImageHost({"/red.png": RED}) as other:
        urls = f"{host.url}/red.png", f"{other.url}/red.png"
        assert await ImageSources(["127.0.0.1"]).load_all(urls) == [data_url(RED)] * 2
        other.requested.clear()
        assert "--image-host" in await refusal(ImageSources([host.authority]), urls[1])
        assert "--image-host" in await refusal(
            ImageSources([host.authority]), f"http://{host.authority}@{other.authority}"
        )
        assert not other.requested


async def test_an_ipv6_address_is_listed_in_brackets(host):
    """This form of address leads to the host's IPv4 one."""
    authority = f"[::ffff:7f00:1]:{URL(host.url).port}"
    assert await ImageSources([host_entry(authority)]).load(f"http://{authority}/red.png") == data_url(RED)


async def test_redirects_are_counted(host, sources):
    assert await sources.load(f"{host.url}/hop{MAX_IMAGE_REDIRECTS}") == data_url(RED)
    assert "redirects" in await refusal(sources, f"{host.url}/hop{MAX_IMAGE_REDIRECTS + 1}")


async def test_a_redirect_cannot_leave_the_list(host, sources):
    (sources.folder / "red.png").write_bytes(RED)
    with ImageHost({"/red.png": RED}) as other:
        for target in f"{other.url}/red.png", (sources.folder / "red.png").as_uri():
            host.pages["/away"] = target
            assert "--image-host" in await refusal(sources, f"{host.url}/away")
        assert not other.requested


async def test_a_missing_page_is_refused(host, sources):
    assert "answered 404" in await refusal(sources, f"{host.url}/gone.png")


async def test_a_fetch_is_bounded_in_time(host, sources, monkeypatch):
    monkeypatch.setattr(images, "IMAGE_FETCH_SECONDS", 0.05)
    assert "took over" in await refusal(sources, f"{host.url}/endless")


async def test_one_refusal_ends_the_other_fetches(host, sources):
    before = asyncio.all_tasks()
    await refusal(sources, f"{host.url}/endless", f"{host.url}/gone.png")
    ended = await asyncio.gather(*asyncio.all_tasks() - before, return_exceptions=True)
    assert [type(each) for each in ended] == [asyncio.CancelledError]


async def test_every_source_is_bounded_in_size(host, sources):
    host.pages["/large"] = large = RED.ljust(MAX_IMAGE_BYTES + 1, b"\0")
    (sources.folder / "large").write_bytes(large)
    for url in f"{host.url}/large", (sources.folder / "large").as_uri(), data_url(large):
        assert "larger than 20 MiB" in await refusal(sources, url)


async def test_a_file_must_lie_under_the_folder(sources, tmp_path):
    folder, outside = sources.folder, tmp_path / "images-private.png"
    for file in folder / "röd bild.png", outside:
        file.write_bytes(RED)
    (folder / "link.png").symlink_to(outside)
    (folder / "loop.png").symlink_to(folder / "loop.png")
    assert await sources.load((folder / "röd bild.png").as_uri()) == data_url(RED)
    names = f"../{outside.name}", f"%2e%2e%2f{outside.name}", "link.png", "loop.png", "gone.png", ""
    for url in outside.as_uri(), *(f"{folder.as_uri()}/{name}" for name in names):
        assert "no such file under" in await refusal(sources, url)
