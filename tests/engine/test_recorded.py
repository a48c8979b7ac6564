"""ik_llama.cpp and a recent llama.cpp, by their recorded answers."""

import pytest
from engine import recordings
from hypothesis import given
from hypothesis import strategies as st

from llamaplan.cost import memory_of
from llamaplan.dialects import flag_groups, portable, server_flags
from llamaplan.dialects.settings_table import SETTINGS
from llamaplan.domain import Settings
from llamaplan.engine import list_devices, probe_build

ENGINES = {"llama.cpp-2026-08": "load-mode", "ik_llama.cpp-2026-08": "ik"}


@pytest.fixture(scope="module", params=ENGINES)
def build(request, tmp_path_factory):
    folder = recordings.replayed_folder(request.param, tmp_path_factory.mktemp("engine") / "bin")
    found = probe_build(folder)
    assert found.dialect == ENGINES[request.param]
    return found


def test_its_features_and_devices_are_read(build):
    assert "AVX2" in build.cpu_features
    assert not list_devices(build).devices


@pytest.mark.parametrize("flags", recordings.MEASURED)
def test_its_benches_take_our_flags_and_echo_them(build, flags, tmp_path):
    run = recordings.measured(build, flags, tmp_path)
    assert run.ok, run.message
    assert [point.probe for point in run.points] == recordings.MEASURED[flags]
    assert all(len(point.samples_tps) == 2 for point in run.points)


def test_a_missing_model_is_named(build, tmp_path):
    run = recordings.measured(build, next(iter(recordings.MEASURED)), tmp_path, exists=False)
    assert run.outcome == "bad_model"


@pytest.mark.parametrize(("spec", "flags"), recordings.SIZED)
def test_its_dry_run_agrees_on_the_context(build, spec, flags, tmp_path):
    layout, (host,) = recordings.sized(build, spec, flags, tmp_path)
    assert memory_of(layout).host.context_mib == pytest.approx(host.context_mib, abs=1)


SEARCHED = {
    row.name: st.sampled_from([value for offer in row.searched.offers for value in offer.values])
    for row in SETTINGS
    if row.searched and row.searched.offers
}


@given(settings=st.builds(Settings, **SEARCHED))
def test_its_server_lists_every_flag_that_a_search_can_choose(build, settings):
    flags = server_flags(portable(settings, build)[0], build)
    assert {group[0] for group in flag_groups(flags)} <= build.server_options
