"""Turns an image's URL into a checked `data:` URL, under the operator's rules on hosts and files."""

import asyncio
import base64
import io
import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote_to_bytes

import aiohttp
import PIL.Image
from yarl import URL

from parsers.errors import InvalidRequestError
from runtime.hosts import is_allowed
from runtime.limits import IMAGE_FETCH_SECONDS, MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS, MAX_IMAGE_REDIRECTS

_FORMATS = ["PNG", "JPEG", "WEBP", "GIF"]
# Few, because a small file may decode to hundreds of megabytes.
_DECODERS = ThreadPoolExecutor(2, "image")


@dataclass(frozen=True)
class ImageSources:
    hosts: Collection[str] = ()
    folder: Path | None = None

    async def load_all(self, urls: Sequence[str]) -> list[str]:
        loads = [asyncio.create_task(self.load(url)) for url in urls]
        try:
            return await asyncio.gather(*loads)
        finally:
            for load in loads:  # One refusal ends the other fetches.
                load.cancel()

    async def load(self, url: str) -> str:
        scheme = url[:8].partition(":")[0].lower()
        try:
            if scheme in ("http", "https"):
                async with asyncio.timeout(IMAGE_FETCH_SECONDS):
                    content = await self._fetch(URL(url))
            elif scheme == "data":
                content = await asyncio.to_thread(_decode_data_url, url)
            elif scheme == "file":
                content = await asyncio.to_thread(self._read, url)
            else:
                raise ValueError("its URL must start with data:, http:, https: or file:")
            return await asyncio.get_running_loop().run_in_executor(_DECODERS, _checked_data_url, content)
        except TimeoutError:
            raise _refusal(f"fetching it took over {IMAGE_FETCH_SECONDS} s") from None
        except PIL.UnidentifiedImageError:
            raise _refusal("it is not a PNG, JPEG, WebP or GIF image") from None
        except (ValueError, OSError, SyntaxError, aiohttp.ClientError, PIL.Image.DecompressionBombError) as error:
            raise _refusal(getattr(error, "strerror", None) or str(error)) from error

    async def _fetch(self, url: URL) -> bytes:
        async with aiohttp.ClientSession() as session:
            for _ in range(MAX_IMAGE_REDIRECTS + 1):
                if not is_allowed(url, self.hosts):
                    raise ValueError(f"the host {url.host!r} is not in this server's --image-host list")
                async with session.get(url, allow_redirects=False) as response:
                    if response.status == 200:
                        return await _read_bounded(response)
                    if response.status // 100 != 3 or "Location" not in response.headers:
                        raise ValueError(f"its host answered {response.status}")
                    url = url.join(URL(response.headers["Location"]))
        raise ValueError(f"it is behind more than {MAX_IMAGE_REDIRECTS} redirects")

    def _read(self, url: str) -> bytes:
        if self.folder is None:
            raise ValueError("file: URLs are off; this server has no --image-folder")
        path = Path(os.path.realpath(URL(url).path))  # `Path.resolve` raises on a loop of links.
        if not (path.is_relative_to(self.folder.resolve()) and path.is_file()):
            raise ValueError("there is no such file under this server's --image-folder")
        with path.open("rb") as file:
            return file.read(MAX_IMAGE_BYTES + 1)


def _refusal(reason: str) -> InvalidRequestError:
    return InvalidRequestError(f"an image can't be used: {reason}", "image_url", "invalid_image")


async def _read_bounded(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(MAX_IMAGE_BYTES + 1)
    except asyncio.IncompleteReadError as ended:
        return ended.partial


def _decode_data_url(url: str) -> bytes:
    kind, _, quoted = url.partition(",")
    data = unquote_to_bytes(quoted)
    return base64.b64decode(data) if kind.endswith(";base64") else data


def _checked_data_url(content: bytes) -> str:
    if len(content) > MAX_IMAGE_BYTES:
        raise ValueError(f"it is larger than {MAX_IMAGE_BYTES >> 20} MiB")
    with PIL.Image.open(io.BytesIO(content), formats=_FORMATS) as image:
        if image.width * image.height > MAX_IMAGE_PIXELS:
            raise ValueError(f"it has more than {MAX_IMAGE_PIXELS} pixels")
        image.load()
        return f"data:{image.get_format_mimetype()};base64,{base64.b64encode(content).decode()}"
