"""The page in Chromium."""

import re

from playwright.sync_api import expect
from web.browsing import CASE_A, press, settle, visit

CASE_D_MACHINE = {
    "cpu": "Threadripper PRO 3955WX",
    "ram": "100GB DDR4",
    "gpu": "RTX 3090",
    "change": "cores=7",
    "ctx": "64k",
    "depth": "4k",
}
# As they were posted, with the line ends lost.
CASE_D_DEFAULT = (
    r"llama-bench \ -m Qwen3.6-35B-A3B-UD-Q6_K.gguf \ -fitt 1024 -fitc 65536 \ -t 7 -b 512 -ub 128"
    r" \ -fa on -ctk q8_0 -ctv q8_0 -mmp 1 \ -p 4096 -n 64 -r 2 \ -d 4096,32768"
)
CASE_D_TUNED = (
    r"llama-bench \ -m Qwen3.6-35B-A3B-UD-Q6_K.gguf \ -t 7 -b 1024 -ub 512 -ngl 41 \ -fa on"
    r" -ctk q8_0 -ctv q8_0 -mmp 1 \ -ot 'blk\.(1[2-9])\.ffn_.*_exps\.weight=CPU' \ -p 4096 -n 64"
    r" -r 2 \ -d 4096,32768"
)


def enter(page, label, text):
    field = page.get_by_label(label, exact=True)
    field.fill(text)
    field.blur()
    settle(page)


def ratios(page, row_name):
    heading = page.get_by_role("rowheader", name=row_name, exact=True)
    cells = page.locator("#pins tr").filter(has=heading).locator(".ratio")
    return [float(text.rstrip("×")) for text in cells.all_inner_texts()]


def test_case_a_faster_ram_beats_a_second_card_and_the_address_keeps_it(page, address):
    visit(page, address, {})
    page.get_by_label("Name").select_option(CASE_A["model"])
    expect(page.locator("#headline")).to_contain_text(re.compile("Does not fit.*would fit with"))
    page.get_by_label("Quant").select_option(CASE_A["quant"])
    page.get_by_label("Start from").select_option(label="Parts alone")
    for part in ("cpu", "ram", "gpu"):
        enter(page, part.upper(), CASE_A[part])
    expect(page.locator("#gpu-parts option").first).to_have_attribute("value", "RTX 3090")
    expect(page.locator("#verdict")).to_have_text("Fits")

    press(page, "A second RTX 3090")
    press(page, "RAM twice as fast")
    second_card, faster_ram = ratios(page, "Generation")
    assert 1 <= second_card < 1.2 < faster_ram < 2
    press(page, "B · A second RTX 3090")
    expect(page.locator("#memory .device")).to_have_count(3)
    expect(page.locator("#map .strip span")).to_have_count(2 * 62)

    shown, link = page.locator("#lead, #compare").all_inner_texts(), page.url
    other = page.context.new_page()
    other.goto(link)
    settle(other)
    assert (other.locator("#lead, #compare").all_inner_texts(), other.url) == (shown, link)
    expect(other.get_by_label("CPU", exact=True)).to_have_value(CASE_A["cpu"])


def test_case_d_the_tuned_command_is_explained_and_the_plan_matches_it(page, address):
    paste = "Paste one to predict it instead of a plan"
    visit(page, address, CASE_D_MACHINE)
    enter(page, paste, CASE_D_DEFAULT)
    press(page, "Use qwen3.6-35b-a3b UD-Q6_K")
    press(page, "Pin this setup")
    enter(page, paste, CASE_D_TUNED)
    expect(page.locator("#verdict")).to_have_text("Fits")
    expect(page.locator("#map")).to_contain_text("Host experts of 12-19")
    press(page, "Pin this setup")
    press(page, "Back to the plan")

    tuned_pp, planned_pp = ratios(page, "Prompt")
    assert planned_pp >= tuned_pp > 1.7  # 2.36 was measured
    assert all(0.8 < ratio < 1.2 for ratio in ratios(page, "Generation"))


def test_measured_points_and_past_runs_are_shown_as_such(page, address, tuned):
    visit(page, address, {})
    expect(page.locator("#tg .badge")).to_have_text("calibrated")
    expect(page.locator("#pp .badge")).to_have_text("predicted")
    expect(page.locator("#tg-chart circle.measured")).to_have_count(1)
    press(page, "RAM twice as fast")
    expect(page.locator("#pins")).to_contain_text(re.compile("tg calibrated.*tg calibrated"))
    expect(page.locator("#pins")).not_to_contain_text("unlike evidence")
    page.locator("#tunings summary").click()
    expect(page).to_have_url(re.compile(f"run={tuned.id}"))
    page.reload()
    expect(page.get_by_text(tuned.verdict)).to_be_visible()
    expect(page.get_by_text("llama-server -m 'my model.gguf'")).to_be_visible()


def test_names_stay_text(page, address, api):
    (name,) = api.get("choices").json()["given_models"]
    assert "<img" in name
    visit(page, address, {"model": name, "pin": "model=<u>gone&label=<u>pin"})
    expect(page.locator("#headline h2")).to_have_text(name)
    expect(page.locator("#pins")).to_contain_text("'<u>gone' is neither")
    assert page.locator("#lead img, main img, main u, form b").count() == 0


def test_a_late_answer_never_replaces_a_newer_one(page, address):
    visit(page, address, {})
    held = []
    page.route("**/api/answer", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/answer"):
        page.get_by_label("Name").select_option("gpt-oss-20b")
    page.get_by_label("Name").select_option("llama-2-7b")
    expect(page.locator("#headline h2")).to_contain_text("llama-2-7b")
    with page.expect_request_finished(lambda sent: sent.url.endswith("answer")):
        held[0].continue_()
    page.evaluate("() => new Promise((done) => requestIdleCallback(done))")
    assert "llama-2-7b" in page.locator("#headline h2").inner_text()


def test_a_mistake_is_named_and_goes_when_it_is_mended(page, address):
    visit(page, address, {"ctx": "lots"})
    expect(page.get_by_role("alert")).to_contain_text("'lots' is not a token count")
    page.get_by_label("Context").fill("8k")  # and no Enter
    expect(page.locator("#headline")).to_contain_text("8k context")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_dark_at_phone_width(page, address):
    def brightness(of):
        colour = page.evaluate(f"() => getComputedStyle(document.body).{of}")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, address, {})
    assert brightness("backgroundColor") > 200 > 60 > brightness("color")
    page.emulate_media(color_scheme="dark")
    assert brightness("color") > 200 > 60 > brightness("backgroundColor")
    expect(page.locator("#tg")).to_be_in_viewport(ratio=1)
    for name in ("A second RTX 3060", "RAM twice as fast"):
        press(page, name)
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_by_keyboard_alone(page, address):
    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        raise AssertionError(f"Tab does not reach {selector}")

    visit(page, address, {})
    controls = page.locator("input, select, textarea")
    assert set(controls.evaluate_all("(all) => all.map((one) => one.labels.length)")) == {1}
    tab_to("#ctx")
    page.keyboard.type("16k\n")
    expect(page.locator("#headline")).to_contain_text("16k context")
    tab_to("#what-if-1")
    page.keyboard.press("Enter")
    settle(page)
    expect(page.locator("#what-if-1")).to_be_focused()
    tab_to("#remove-1")
    page.keyboard.press("Space")
    expect(page.locator("#pins thead th")).to_have_count(2)
    tab_to("#launch button")
    page.keyboard.press("Enter")
    expect(page.locator("#launch button")).to_have_text("Copied")
    copied = page.evaluate("() => navigator.clipboard.readText()")
    assert copied == page.locator("#launch .command code").text_content()
    assert "-c 16384" in copied
