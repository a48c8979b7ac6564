"""Retakes docs/images/ui.png and ui-dark.png: python tests/web/screenshot.py"""

import os
import tempfile
from pathlib import Path

from browsing import CASE_A, chromium, press, serving, visit
from playwright.sync_api import expect

from llamaplan.web import read_inputs

IMAGES = Path(__file__).parents[2] / "docs" / "images"
WIDTH_PX, EDGE_PX = 1280, 11

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["LLAMAPLAN_HOME"] = home  # so that no run of one's own is in the picture
        with serving(read_inputs(engine="llama.cpp")) as address, chromium() as browser:
            page = browser.new_page(viewport={"width": WIDTH_PX, "height": 1200})
            visit(page, address, CASE_A)
            for name in ("A second RTX 3090", "RAM twice as fast", "B · A second RTX 3090"):
                press(page, name)
            expect(page.get_by_label("Quant")).to_contain_text("GiB")
            page.mouse.move(0, 0)
            last = page.locator("#memory").bounding_box()
            height_px = last["y"] + last["height"] + EDGE_PX
            clip = {"x": 0, "y": 0, "width": WIDTH_PX, "height": height_px}
            for scheme, name in (("light", "ui.png"), ("dark", "ui-dark.png")):
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=IMAGES / name, clip=clip, animations="disabled")
                print(IMAGES / name)
