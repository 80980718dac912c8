"""Pages in the system's Chromium."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

HOSTILE = '</script><img src="x" onerror="document.title=1"><b>&amp; $body'
PHONE = {"width": 390, "height": 800}

_FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"]
_LAYOUT = """() => {
    const seen = query => [...document.querySelectorAll(query)].filter(e => e.checkVisibility());
    const colours = element => {
        const style = getComputedStyle(element);
        return [element instanceof SVGElement ? style.fill : style.color,
                getComputedStyle(document.body).backgroundColor];
    };
    const scale = element => element.ownerSVGElement?.getScreenCTM().a ?? 1;
    const texts = seen("h1, p, text, .faint, .label, .answer, #answer");
    return {
        overflow: document.documentElement.scrollWidth - innerWidth,
        smallest: Math.min(...texts.map(e => parseFloat(getComputedStyle(e).fontSize) * scale(e))),
        colours: texts.map(colours),
        fetched: performance.getEntriesByType("resource").length,
    };
}"""


@contextmanager
def chromium():
    """A tab as wide as a phone. An error in a page's script fails the test."""
    program, errors = shutil.which("chromium"), []
    assert program, "These tests need Chromium."
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=program,
            args=[f"--disable-{flag}" for flag in _FLAGS],
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
        )
        tab = browser.new_page(viewport=PHONE)
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert not errors


def check_legible(tab):
    """On a phone, in both themes, with nothing fetched."""
    for scheme in ("dark", "light"):
        tab.emulate_media(color_scheme=scheme)
        layout = tab.evaluate(_LAYOUT)
        assert (layout["overflow"], layout["fetched"]) == (0, 0)
        assert layout["smallest"] >= 12
        for colours in layout["colours"]:
            ink, paper = map(_luminance, colours)
            assert (ink > paper) == (scheme == "dark")
            assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) >= 4.5  # WCAG's level AA


def _luminance(colour):
    channels = [int(part) / 255 for part in colour.strip("rgb()").split(",")]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]
