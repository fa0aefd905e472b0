"""Assertions on a page's layout."""

from tests.support.waiting import wait_until

_HAS_ASPECT_RATIO = """([selector, expected]) => {
    const box = document.querySelector(selector)?.getBoundingClientRect();
    return box && Math.abs(box.width / box.height - expected) <= 0.02;
}"""


def expect_aspect_ratio(page, selector, expected):
    """Find and measure the element in one step, because a live view may replace it between two."""
    wait_until(lambda: page.evaluate(_HAS_ASPECT_RATIO, [selector, expected]))
