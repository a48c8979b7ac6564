"""Settings to a layout, with the engines' --fit reproduced."""

from llamaplan.cost.memory.totals import memory_of
from llamaplan.cost.placement.families import rules_for
from llamaplan.cost.placement.places import has_own_placement
from llamaplan.cost.placement.placing import place
from llamaplan.cost.setup import Layout, Setup
from llamaplan.domain import Settings


def resolve(setup: Setup, settings: Settings) -> Layout:
    layout = place(setup, settings, settings.context or setup.model.context_length)
    rules = rules_for(setup)
    return rules.fitted(layout, memory_of) if rules.is_fitting(setup, settings) else layout


def is_placed_by_fit(layout: Layout) -> bool:
    is_fitting = rules_for(layout.setup).is_fitting(layout.setup, layout.settings)
    return is_fitting and not has_own_placement(layout)


def fit_gives_up(layout: Layout) -> bool:
    """It is on by default, and yields to the user's own placement without a word."""
    is_fitting = rules_for(layout.setup).is_fitting(layout.setup, layout.settings)
    return is_fitting and layout.traits.fits_by_default and has_own_placement(layout)
