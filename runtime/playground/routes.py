"""Serves the files in `static/`: the page at `/`, and the rest under `/playground/`."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

_FOLDER = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    str(file.relative_to(_FOLDER)): (file.read_bytes(), media_type)
    for suffix, media_type in _MEDIA_TYPES.items()
    for file in _FOLDER.rglob(f"*{suffix}")
}
_PAGE = _FILES.pop("index.html")
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses any string that a script tries to use as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # Or after an upgrade a browser could mix old modules with new ones.
}

PATHS = frozenset({"/", *(f"/playground/{name}" for name in _FILES)})
router = APIRouter(include_in_schema=False)


@router.get("/")
async def page() -> Response:
    return _reply(*_PAGE)


@router.get("/playground/{name:path}")
async def asset(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return _reply(*_FILES[name])


def _reply(content: bytes, media_type: str) -> Response:
    return Response(content, media_type=media_type, headers=_HEADERS)
