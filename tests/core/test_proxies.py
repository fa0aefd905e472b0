"""The matching of `NO_PROXY`. No request is sent."""

import httpx
import pytest

from streamseg.core.http import find_proxy_key


@pytest.mark.parametrize(
    ("url", "entry", "expected"),
    [
        ("http://[fd12::5]/", "fd00::/8", None),
        ("http://[fe12::5]/", "fd00::/8", "all"),
        ("http://[::1]:81/", "[::1]:81", None),
        ("http://[::1]:81/", "::1", None),
        ("http://10.1.2.3/", "10.0.0.0/8", None),
        ("http://11.1.2.3/", "10.0.0.0/8", "all"),
        ("https://cam.site.example/", "Site.Example", None),
        ("https://cam.site.example/", "*.site.example:443", None),
        ("https://cam.site.example/", ".site.example:80", "https"),
        ("https://mysite.example/", "site.example", "https"),
        ("https://site.example/", "[,/8,:::", "https"),
    ],
)
def test_no_proxy_entry_excludes_only_its_hosts(url, entry, expected):
    assert find_proxy_key(httpx.URL(url), {"all": "a", "https": "b", "no": entry}) == expected
