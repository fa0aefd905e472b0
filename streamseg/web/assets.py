"""The static files that the live page and the report share.

The JavaScript modules import each other as `streamseg/NAME.js`. An import map resolves those specifiers to
server paths on the live page, and to data: URLs, which cannot have relative imports, in the report.
"""

import base64
import hashlib
import json
from collections.abc import Iterable
from importlib.resources import files
from string import Template

STATIC_DIRECTORY = files("streamseg.web") / "static"
PAGE_IMPORT_MAP = json.dumps({"imports": {"streamseg/": "./static/"}})


def read_static_file(name: str) -> str:
    return (STATIC_DIRECTORY / name).read_text("utf-8")


def render_index_page() -> str:
    return Template(read_static_file("index.html")).substitute(import_map=PAGE_IMPORT_MAP)


def build_embedded_import_map(module_names: Iterable[str]) -> str:
    """Return an import map that contains the source of each module as a data: URL."""
    imports = {
        f"streamseg/{name}": f"data:text/javascript;base64,{_encode_base64(read_static_file(name).encode())}"
        for name in module_names
    }
    return json.dumps({"imports": imports})


def compute_csp_hash(text: str) -> str:
    """Return the Content-Security-Policy source that allows an inline script or style with this `text`."""
    return f"'sha256-{_encode_base64(hashlib.sha256(text.encode()).digest())}'"


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
