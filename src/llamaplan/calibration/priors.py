"""What is believed of the constants: before the corpus, and before a machine's own runs."""

from collections.abc import Sequence
from math import log

from llamaplan.calibration.fitting import Prior
from llamaplan.cost import Layout, Rates, constants
from llamaplan.cost.constants import Constant, type_factor_name
from llamaplan.cost.table import table_of
from llamaplan.domain import Test

_TESTS: tuple[Test, ...] = ("pp", "tg")
_BEYOND_BOUNDS = 3.0  # the machine's description may itself be wrong
_LEAST_SIGMA = 0.3
_TYPE_SIGMA, _ATTENTION_SIGMA = 0.35, 0.6


def starting_priors() -> dict[str, Prior]:
    return {c.name: Prior(c.start, _sigma(c), c.low, c.high) for c in constants()}


def machine_priors(rates: Rates, layouts: Sequence[Layout]) -> dict[str, Prior]:
    """How far one machine may lie from `rates`, with a factor for each CPU kernel in use."""
    priors = {c.name: _machine_prior(c, rates[c.name]) for c in constants()}
    kernels = {name for layout in layouts for name in table_of(layout.setup.model).type_names}
    for kernel in sorted(kernels | {"flash_attention", "plain_attention"}):
        for test in _TESTS:
            name = type_factor_name(kernel, test)
            sigma = _TYPE_SIGMA if kernel in kernels else _ATTENTION_SIGMA
            priors[name] = Prior(rates.get(name, 1.0), sigma, 0.02, 50.0)
    return priors


def _machine_prior(c: Constant, value: float) -> Prior:
    if c.unit == "x per year":  # it tells machines apart, so one machine's runs say little of it
        return Prior(value, _sigma(c) / 10, c.low / _BEYOND_BOUNDS, c.high * _BEYOND_BOUNDS)
    sigma = max(_sigma(c), _LEAST_SIGMA)
    return Prior(value, sigma, c.low / _BEYOND_BOUNDS, c.high * _BEYOND_BOUNDS)


def _sigma(c: Constant) -> float:
    """The physical bounds lie about two standard deviations out."""
    return log(c.high / c.low) / 4
