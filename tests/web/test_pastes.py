"""A pasted launcher or log, in Chromium."""

import re
from pathlib import Path
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect
from web.browsing import PASTE, PHONE, enter, press, ratios, settle, visit

from llamaplan import Workload, describe_machine, plan, predict
from llamaplan.dialects.meanings import meaning_of_flag
from llamaplan.dialects.settings_table import BY_FLAG

PASTES = Path(__file__).parents[1] / "data" / "pastes"
DESKTOP = {"view": "machine", "gpu": "RTX 3090", "cpu": "Ryzen 7 7700X", "ram": "64GB DDR5-6000"}
XEON = {"cpu": "Xeon w9-3495X", "ram": "512GB DDR5-6000 8ch", "gpu": "RTX PRO 6000"}


def test_a_command_and_the_plan_are_compared_on_equal_work(page, address):
    text = (PASTES / "glm-depths.txt").read_text("utf-8").partition("\n\n")[0]
    visit(page, address, XEON | {"model": "glm-4.7", "quant": "IQ3_KS", "engine": "ik_llama.cpp"})
    enter(page, PASTE, text)
    expect(page.locator("#flags dt")).to_have_count(18)
    expect(page.locator("#flags dd.warning")).to_have_count(0)
    page.get_by_label("Drafts").select_option("off")
    press(page, "Pin this setup")
    press(page, "Back to the plan")
    (turn,) = ratios(page, "A turn")
    machine = describe_machine(cpu=XEON["cpu"], ram=XEON["ram"], gpus=XEON["gpu"])
    same = {"machine": machine, "workload": Workload(context="128k", speculate="off")}
    own, planned = predict("glm-4.7:IQ3_KS", command=text, **same), plan("glm-4.7:IQ3_KS", **same)
    assert turn == pytest.approx(own.turn_s / planned.turn_s, abs=0.01)
    expect(page.locator("#pins")).to_contain_text("214 out, 76k deep")
    expect(page.get_by_label(PASTE)).to_have_value(text)
    press(page, "Back to the paste")
    expect(page.locator("#headline")).to_contain_text("your command")


@pytest.mark.parametrize("has_command", [True, False])
def test_a_log_gets_the_doctors_findings_at_phone_width(page, address, has_command):
    command, log = (PASTES / "slow-server.log").read_text("utf-8").split("\n", 1)
    page.set_viewport_size(PHONE)
    visit(page, address, DESKTOP | ({} if has_command else {"model": "qwen3.6-35b-a3b"}))
    enter(page, PASTE, f"{command}\n{log}" if has_command else log)
    expect(page.get_by_label("Name")).to_have_value("qwen3.6-35b-a3b")
    expect(page.locator("#findings")).to_contain_text("as long as it should")
    expect(page.locator("#findings tbody tr").first).to_contain_text("12.0")
    assert page.locator("#findings li").count() > 0
    assert page.evaluate("() => document.documentElement.scrollWidth") == PHONE["width"]


def test_a_key_never_enters_the_address(page, address):
    visit(page, address, DESKTOP | {"model": "gpt-oss-20b"})
    addresses = []
    page.on("framenavigated", lambda frame: addresses.append(unquote(frame.url)))
    enter(page, PASTE, "K=hunter2\nllama-server -c 4096 --api-key $K --frobnicate -ub 1024")
    press(page, "Pin this setup")
    assert addresses and not any("hunter2" in url for url in addresses)
    expect(page.locator("#flags dd.warning")).to_have_count(1)
    other = page.context.new_page()
    other.goto(page.url)
    settle(other)
    assert other.locator(".tiles").inner_text() == page.locator(".tiles").inner_text()
    page.reload()
    expect(page.get_by_label(PASTE)).to_have_value(re.compile("hunter2"))


def test_one_of_a_launchers_entries_is_chosen(page, address):
    visit(page, address, DESKTOP | {"model": "gpt-oss-20b"})
    enter(page, PASTE, "[short]\nctx-size = 4096\n\n[long]\nctx-size = 65536\n")
    expect(page.locator("#headline")).to_contain_text("4k context")
    page.get_by_label("Entry").select_option("long")
    expect(page.locator("#headline")).to_contain_text("64k context")


def test_a_command_that_will_not_load_says_so_beside_the_verdict(page, address):
    page.set_viewport_size(PHONE)
    visit(page, address, DESKTOP | {"model": "gpt-oss-20b", "command": "-c 4096 -fa off -ctv q8_0"})
    expect(page.locator("#headline").get_by_text("will not load")).to_be_in_viewport()
    expect(page.locator("#verdict")).to_have_text("Would not load")


def test_a_paste_that_cannot_be_read_cannot_be_pinned(page, address):
    visit(page, address, DESKTOP | {"model": "gpt-oss-20b"})
    enter(page, PASTE, "llama-server -c 8192 -ngl $NGL")
    expect(page.get_by_role("button", name="Pin this setup")).to_be_disabled()


def test_a_batch_file_is_answered_for_windows(page, address):
    visit(page, address, DESKTOP | {"model": "gpt-oss-20b"})
    enter(page, PASTE, '@echo off\nllama-server.exe -m "D:\\My models\\a.gguf" ^\n  -c 8192')
    expect(page.locator("#details")).to_contain_text('-m "D:\\My models\\a.gguf"')
    assert "os=windows" in page.url


def test_the_depth_axis_is_one_users(page, address):
    visit(page, address, DESKTOP | {"model": "gpt-oss-20b", "users": "4", "ctx": "8k"})
    expect(page.locator("#tg-chart svg")).to_contain_text("8k")
    expect(page.locator("#tg-chart svg")).not_to_contain_text("32k")


def test_every_flag_that_is_read_has_a_meaning():
    assert all(map(meaning_of_flag, [*BY_FLAG, "--no-mmproj", "--api_key=x", "—jinja", "-ngld"]))
    assert meaning_of_flag("--frobnicate") is None
