"""A real engine's tuning, on the page and in a report."""

import pytest
from marks import slow
from playwright.sync_api import expect
from web.browsing import PHONE, visit

from llamaplan import compare, describe_machine, render_report
from llamaplan.cli.app import run

QUICK = ("--ctx", "512", "--prompt", "64", "--output", "4", "--depth", "64", "--runs", "2")


def assert_all_cells_show(browser, html):
    page = browser.new_page(viewport=PHONE)
    page.set_content(html)
    edges = page.locator("td").evaluate_all(
        "(all) => all.map((td) => td.getBoundingClientRect().right)"
    )
    page.close()
    assert edges and max(edges) <= PHONE["width"]


@slow
def test_a_tuning_on_a_stand_in_is_called_rehearsed(
    llamaplan, engine_folder, tiny_gguf, page, address, browser, tmp_path
):
    status, tuning = llamaplan("tune", tiny_gguf, "--stand-in", "--engine", engine_folder, *QUICK)
    assert (status, tuning["stand_in"]) == (0, True)
    assert {row["tuned"]["evidence"] for row in tuning["comparison"]} == {"rehearsed"}

    page.set_viewport_size(PHONE)
    visit(page, address, {"run": tuning["id"]})
    shown = page.locator("#tunings details")
    expect(shown.locator("summary .badge")).to_have_text("rehearsed")
    expect(shown.locator(".notice")).to_have_count(len(tuning["warnings"]))
    assert tuning["warnings"]  # conda-forge's build is a slow one
    is_kept = tuning["command"] == tuning["baseline"]["command"]
    expect(shown.locator(".command")).to_have_count(1 if is_kept else 2)

    assert run(["report", tuning["id"], "-o", str(tmp_path / "report.html")]) == 0
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "rehearsed on random weights" in html and "(measured)" not in html
    assert ("gain (95% interval)" in html) != is_kept
    assert_all_cells_show(browser, html)


@pytest.mark.parametrize("tuned", ["kept"], indirect=True)
def test_a_kept_baseline_is_not_compared_with_itself(page, address, tuned):
    visit(page, address, {"run": tuned.id})
    expect(page.get_by_role("table", name="Baseline and winner").locator("thead th")).to_have_count(
        2
    )
    assert "gain (95% interval)" not in render_report(tuned, "markdown")


def test_a_comparisons_report_shows_its_speeds_on_a_phone(browser):
    machine = describe_machine(gpus="RTX 3090", ram="96GB")
    found = compare("gpt-oss-120b:MXFP4", changes=["gpu+=RTX 3090"], machine=machine)
    html = render_report(found, "html")
    assert "<h1>Comparison of gpt-oss-120b:MXFP4 on RTX 3090 with 96 GiB, with 1 change" in html
    assert_all_cells_show(browser, html)
