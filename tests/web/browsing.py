"""A real server and a real browser, for the tests and for the README's screenshot."""

import shutil
import threading
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

from llamaplan.web import address_of, listen, server_for

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_MS = 30_000
PHONE = {"width": 390, "height": 740}
PASTE = "Paste a command, a launcher or a log"
# A 480B model on one RTX 3090, whose owner wonders about a second one.
THREADRIPPER = {
    "model": "qwen3-coder-480b-a35b",
    "quant": "IQ4_XS",
    "gpu": "RTX 3090",
    "cpu": "Threadripper PRO 5975WX",
    "ram": "256GB DDR4-3200 8ch",
}


@contextmanager
def serving(inputs):
    server = server_for(inputs)
    with listen(0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield address_of(listener)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def chromium():
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=offline)


def settle(page):
    busy = page.locator("#headline")
    expect(busy).to_have_attribute("aria-busy", "false", timeout=PATIENCE_MS)


def visit(page, address, question):
    page.goto(f"{address}#{urlencode(question, doseq=True)}")
    settle(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    settle(page)


def enter(page, label, text):
    field = page.get_by_label(label, exact=True)
    field.fill(text)
    field.blur()
    settle(page)


def ratios(page, row_name):
    heading = page.get_by_role("rowheader", name=row_name, exact=True)
    expect(heading).to_be_visible()
    cells = page.locator("#pins tr").filter(has=heading).locator(".ratio")
    return [float(text.rstrip("×")) for text in cells.all_inner_texts()]
