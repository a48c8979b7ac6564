"""What runs on a machine, in Chromium."""

import re

import pytest
from marks import slow
from playwright.sync_api import expect
from web.browsing import PHONE, enter, press, settle, visit

SMALL_MAC = {"view": "machine", "cpu": "M2", "ram": "16GB"}


def column(page, heading):
    index = page.locator("#models thead th").all_inner_texts().index(heading)
    return page.locator(f"#models tbody tr > :nth-child({index + 1})").all_inner_texts()


@pytest.mark.parametrize(
    "size", [pytest.param({"width": 1280, "height": 900}, marks=slow), PHONE], ids=["desk", "phone"]
)
def test_the_list_sorts_and_a_click_leads_to_the_plan_and_back(page, address, size):
    page.set_viewport_size(size)
    visit(page, address, {"view": "machine", "cpu": "M1", "ram": "8GB", "ctx": "4k"})
    expect(page.locator(".picks")).to_contain_text("Largest that runs")
    expect(page.locator("#progress")).to_be_empty(timeout=120_000)
    rows = page.locator("#models tbody tr")
    expect(page.locator("#scatter circle")).to_have_count(rows.count())
    assert rows.count() > 5 and column(page, "Quality")[-1] == "unrated"
    for is_reversed in (True, False):
        page.get_by_role("button", name="Gen. t/s").click()
        speeds = [float(text) for text in column(page, "Gen. t/s")]
        assert speeds == sorted(speeds, reverse=is_reversed)
    last = page.locator("#models thead th").last.bounding_box()
    assert last["x"] + last["width"] <= size["width"]
    assert page.evaluate("() => document.documentElement.scrollWidth") == size["width"]

    name, speed = column(page, "Model")[-1].split()[0], column(page, "Gen. t/s")[-1]
    rows.last.click()
    expect(page.locator("#tg b")).to_have_text(speed)
    expect(page.locator("#headline h2")).to_contain_text(name)
    page.go_back()
    expect(page.locator("#headline h2")).to_have_text("What runs on this machine")
    page.locator("#scatter circle").last.click()
    expect(page.locator("#verdict")).to_have_text("Fits")


@slow
def test_the_task_and_the_least_speed_steer_it(page, address):
    visit(page, address, {"view": "machine", "gpu": "RTX 3090", "ram": "8GB", "ctx": "4k"})
    page.get_by_label("Rated for").select_option("coding")
    expect(page.locator("#pick-0")).to_contain_text("qwen3.8-27b")
    enter(page, "Least t/s", "9000")
    expect(page.locator("#headline")).to_contain_text("Lower Least t/s")


def test_the_lists_mark_what_fits_and_what_can_be_downloaded(page, address):
    visit(page, address, SMALL_MAC | {"model": "gemma-4-12b"})
    groups = {"gemma-4-12b": "Small enough", "kimi-k3": "Too large", "llama-3-8b": "No download"}
    for name, group in groups.items():
        expect(page.locator(f'optgroup[label^="{group}"] option[value="{name}"]')).to_have_count(1)
    expect(page.locator('#quant option[value="Q4_K_M"]')).to_contain_text("fits")
    expect(page.locator('#quant option[value="BF16"]')).to_contain_text("too large")


def test_what_does_not_fit_offers_what_does(page, address):
    visit(page, address, SMALL_MAC | {"model": "gemma-4-12b", "quant": "BF16"})
    expect(page.locator("#verdict")).to_have_text("Does not fit")
    expect(page.locator("#headline")).not_to_contain_text("--disk")
    offers = page.locator("#instead button")
    expect(offers.first).to_have_text(re.compile("^gemma-4-12b:"))
    offers.last.click()
    settle(page)
    expect(page.locator("#verdict")).to_have_text("Fits")
    press(page, "← What runs on this machine")
    expect(page.locator(".picks")).to_be_visible()
