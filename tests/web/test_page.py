"""The page in Chromium."""

import re

from marks import slow
from playwright.sync_api import expect
from web.browsing import PASTE, PHONE, THREADRIPPER, enter, press, ratios, settle, visit

QWEN_MACHINE = {
    "cpu": "Threadripper PRO 3955WX",
    "ram": "100GB DDR4",
    "gpu": "RTX 3090",
    "change": "cores=7",
    "ctx": "64k",
    "depth": "4k",
}
# As they were posted, with the line ends lost.
QWEN_DEFAULT = (
    r"llama-bench \ -m Qwen3.6-35B-A3B-UD-Q6_K.gguf \ -fitt 1024 -fitc 65536 \ -t 7 -b 512 -ub 128"
    r" \ -fa on -ctk q8_0 -ctv q8_0 -mmp 1 \ -p 4096 -n 64 -r 2 \ -d 4096,32768"
)
QWEN_TUNED = (
    r"llama-bench \ -m Qwen3.6-35B-A3B-UD-Q6_K.gguf \ -t 7 -b 1024 -ub 512 -ngl 41 \ -fa on"
    r" -ctk q8_0 -ctv q8_0 -mmp 1 \ -ot 'blk\.(1[2-9])\.ffn_.*_exps\.weight=CPU' \ -p 4096 -n 64"
    r" -r 2 \ -d 4096,32768"
)


@slow
def test_a_second_card_adds_little_to_480b_and_the_address_keeps_it(page, address):
    visit(page, address, {})
    page.get_by_label("Name").select_option(THREADRIPPER["model"])
    expect(page.locator("#headline")).to_contain_text(re.compile("Does not fit.*would fit with"))
    page.get_by_label("Quant").select_option(THREADRIPPER["quant"])
    page.get_by_label("Start from").select_option(label="Parts alone")
    for part in ("cpu", "ram", "gpu"):
        enter(page, part.upper(), THREADRIPPER[part])
    expect(page.locator("#gpu-parts option").first).to_have_attribute("value", "RTX 3090")
    expect(page.locator("#verdict")).to_have_text("Fits")

    press(page, "A second RTX 3090")
    press(page, "An RTX 5090 instead")
    second_card, larger_card = ratios(page, "Generation")
    assert 1 <= second_card < 1.15 and second_card < larger_card
    expect(page.locator("#pins thead .winner")).to_contain_text("An RTX 5090 instead")
    press(page, "B · A second RTX 3090")
    expect(page.locator("#memory .device")).to_have_count(3)
    expect(page.locator("#map .strip span")).to_have_count(2 * 62)

    shown, link = page.locator("#lead, #compare").all_inner_texts(), page.url
    other = page.context.new_page()
    other.goto(link)
    settle(other)
    assert (other.locator("#lead, #compare").all_inner_texts(), other.url) == (shown, link)
    expect(other.get_by_label("CPU", exact=True)).to_have_value(THREADRIPPER["cpu"])


def test_qwen_on_a_3090_the_tuned_command_is_explained_and_the_plan_matches_it(page, address):
    visit(page, address, QWEN_MACHINE)
    enter(page, PASTE, QWEN_DEFAULT)
    press(page, "Use qwen3.6-35b-a3b UD-Q6_K")
    press(page, "Pin this setup")
    enter(page, PASTE, QWEN_TUNED)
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
    press(page, "128 GB of RAM")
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
    for name in ("A second RTX 3060", "128 GB of RAM"):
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


def test_back_undoes_a_change_and_nothing_typed_is_lost(page, address):
    visit(page, address, {})
    enter(page, "GPU", "RTX 4090")
    page.get_by_label("Start from").select_option(label="This machine")
    settle(page)
    expect(page.get_by_label("GPU", exact=True)).to_have_value("RTX 4090")
    page.go_back()
    expect(page.locator("#headline")).to_contain_text(re.compile("7950X.*RTX 4090"))
    page.go_back()
    expect(page.locator("#headline")).to_contain_text("RTX 3060")
    page.go_forward()
    press(page, "Take the machine as it is")
    expect(page.locator("#headline")).to_contain_text("RTX 3060")


def test_an_opened_pin_gives_way_to_typing(page, address):
    visit(page, address, {})
    press(page, "An RTX 5090 instead")
    press(page, "B · An RTX 5090 instead")
    enter(page, "GPU", "RTX 4070")
    expect(page.locator("#headline")).to_contain_text("RTX 4070")


def test_a_click_outlives_the_refresh_that_it_starts(page, address):
    visit(page, address, {})
    page.get_by_role("button", name="128 GB of RAM").hover()
    page.get_by_label("Context").fill("8k")
    page.get_by_role("button", name="128 GB of RAM").hover()
    with page.expect_response("**/api/answer"):
        page.mouse.down()
    page.wait_for_timeout(200)
    page.mouse.up()
    expect(page.locator("#pins thead th")).to_have_count(3)


def test_pins_are_named_by_what_differs_and_a_seventh_is_refused(page, address):
    model = "model=gpt-oss-20b&gpu=RTX 3060&"
    differences = ("", "change=pcie=3.0 x4", "goal=tg", "ctx=8k", "ctx=16k", "ctx=4k")
    visit(page, address, {"model": "gpt-oss-20b", "pin": [model + one for one in differences]})
    names = page.locator("#pins thead button[id^=open]").all_inner_texts()
    assert len({name[4:] for name in names}) == 6
    for row in ("Machine", "Goal", "Context"):
        expect(page.get_by_role("rowheader", name=row, exact=True)).to_be_visible()
    page.get_by_role("button", name="Pin this setup").click()
    expect(page.get_by_role("status")).to_contain_text("Unpin one first")
    assert page.locator("#pins thead button[id^=open]").all_inner_texts() == names


def test_unlike_work_gets_no_ratios(page, address):
    visit(page, address, {"pin": "model=qwen3-30b-a3b&machine=<b>rig&users=4"})
    expect(page.locator("#pins")).to_contain_text(re.compile("4 users.*unlike work"))
    assert ratios(page, "A turn") == [] and page.locator("#pins .winner").count() == 0


def test_users_drafts_system_and_shell_reach_the_command(page, address):
    visit(page, address, {"model": "qwen3.8-27b", "gpu": "RTX 5090", "ram": "64GB"})
    command = page.locator("#launch .command code")
    expect(command).to_contain_text("--spec-type")
    page.get_by_label("Drafts").select_option("off")
    expect(command).not_to_contain_text("--spec-type")
    enter(page, "Users", "3")
    expect(command).to_contain_text("-np 3")
    page.get_by_label("System").select_option("windows")
    expect(page.locator("#headline")).to_contain_text("Windows")
    visit(page, address, THREADRIPPER | {"shell": "cmd"})
    expect(command).to_contain_text('-ot "')


def test_on_a_phone_a_mistake_shows_and_the_stale_command_cannot_be_copied(page, address):
    page.set_viewport_size(PHONE)
    visit(page, address, {"gpu": "RTX 3090", "ram": "64GB"})
    expect(page.locator("#headline").get_by_text("assuming").first).to_be_in_viewport()
    enter(page, "Depth", "99k")
    enter(page, "Context", "4k tokens")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("alert")).to_contain_text("Raise Context")
    assert page.locator("#launch button").evaluate("(button) => !!button.closest('[inert]')")


def test_the_form_shows_the_work_that_a_small_context_leaves(page, address):
    visit(page, address, {"ctx": "1k"})
    expect(page.locator("#request")).to_contain_text("218 in, 128 out")
    expect(page.get_by_label("Prompt", exact=True).first).to_have_attribute(
        "placeholder", "218 tokens"
    )
