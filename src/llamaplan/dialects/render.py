"""Settings as the flags of one build's tools."""

from dataclasses import replace

from llamaplan.dialects import ik, llama_cpp
from llamaplan.dialects.setting import Setting
from llamaplan.dialects.settings_table import SETTINGS
from llamaplan.dialects.traits import traits_of
from llamaplan.dialects.words import flag_groups
from llamaplan.dialects.writers import Asked
from llamaplan.domain import Build, Settings

DEFAULTS = Settings()
OWN_VARIABLES = (llama_cpp.STREAM_THRESHOLD_VARIABLE,)  # all that `environment` may add
# Options that a server and a bench share by name, but not by meaning.
_FALSE_FRIENDS = ("-p", "-n", "-r", "-o", "-d", "-v", "-w", "--verbose", "--output", "--no-warmup")


def rows_for(build: Build) -> list[Setting]:
    return [row for row in SETTINGS if row.only in (None, build.family)]


def asked_of(row: Setting, settings: Settings, build: Build) -> Asked:
    value = getattr(settings, row.name)
    return Asked(value, value == getattr(DEFAULTS, row.name), settings, build, traits_of(build))


def server_flags(settings: Settings, build: Build) -> list[str]:
    """Settings that the build cannot express are left out: `portable` lists them."""
    return [word for row in rows_for(build) for word in row.server(asked_of(row, settings, build))]


def bench_flags(settings: Settings, build: Build) -> list[str]:
    """The placement must be explicit: llama-bench has no context to fit for, and ik's reads
    --n-cpu-moe differently from its server."""
    words = [word for row in rows_for(build) for word in row.bench(asked_of(row, settings, build))]
    return words + bench_extras(settings, build)[0]


def bench_extras(settings: Settings, build: Build) -> tuple[list[str], list[str]]:
    """Of the flags that are only passed through: the words for this llama-bench, and the flags
    that it cannot take."""
    words, left_out = [], []
    for flag, *values in flag_groups(settings.extra):
        if build.is_ik and flag in ik.SWITCHES:
            words += ["-muge" if flag.startswith("--merge-up") else flag, "1"]
        elif flag in build.bench_options and flag not in _FALSE_FRIENDS and len(values) == 1:
            words += [flag, *values]
        else:
            left_out.append(flag)
    return words, left_out


def without_server_settings(settings: Settings) -> Settings:
    """For the other tools that read the server's flags."""
    own = {row.name: getattr(DEFAULTS, row.name) for row in SETTINGS if row.is_server_only}
    return replace(settings, **own)


def environment(settings: Settings, build: Build) -> tuple[tuple[str, str], ...]:
    variable = traits_of(build).threshold_variable
    if variable is None or settings.stream_min_tokens == DEFAULTS.stream_min_tokens:
        return settings.environment
    return (*settings.environment, (variable, str(settings.stream_min_tokens)))
