"""Retakes the page's pictures in docs/images: python tests/web/screenshot.py"""

import os
import tempfile
from pathlib import Path

from browsing import THREADRIPPER, chromium, press, serving, visit
from playwright.sync_api import expect

from llamaplan.web import read_inputs

IMAGES = Path(__file__).parents[2] / "docs" / "images"
WIDTH_PX, EDGE_PX = 1280, 11
DESKTOP = {"gpu": "RTX 5070 Ti", "cpu": "Ryzen 7 9700X", "ram": "64GB DDR5-6000"}


def shoot(page, name, last_card):
    page.mouse.move(0, 0)
    last = page.locator(last_card).bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH_PX, "height": last["y"] + last["height"] + EDGE_PX}
    for scheme, suffix in (("light", ""), ("dark", "-dark")):
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=IMAGES / f"{name}{suffix}.png", clip=clip, animations="disabled")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["LLAMAPLAN_HOME"] = home  # so that no run of one's own is in the picture
        with serving(read_inputs(engine="llama.cpp")) as address, chromium() as browser:
            page = browser.new_page(viewport={"width": WIDTH_PX, "height": 1300})
            visit(page, address, DESKTOP)
            expect(page.locator("#progress")).to_be_empty(timeout=180_000)
            shoot(page, "ui", "#models tbody tr:nth-child(7)")
            visit(page, address, THREADRIPPER)
            for name in ("A second RTX 3090", "An RTX 5090 instead", "B · A second RTX 3090"):
                press(page, name)
            shoot(page, "ui-plan", "#memory")
