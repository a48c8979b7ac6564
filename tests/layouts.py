"""Short ways to set a case up."""

from functools import cache
from pathlib import Path

from llamaplan.cost import Setup, resolve
from llamaplan.cost.table import table_of
from llamaplan.dialects import named_build, parse_flags, split_words
from llamaplan.machine import describe_machine
from llamaplan.model import catalogue_names, load_model
from llamaplan.model.architectures.layers import is_listed
from llamaplan.model.catalogue.entries import own_entry

# The entries whose architecture a build at hand loads.
CHECKED_NAMES = [
    name
    for name in catalogue_names()
    if not is_listed(own_entry(name).plan.architecture, "unchecked")
]

PASTES = Path(__file__).parent / "data" / "pastes"
model_named = cache(load_model)


def machine_with(*gpus, cpu="Ryzen 9 7950X", ram="192GB DDR5-5600", **more):
    return describe_machine(cpu=cpu, ram=ram, gpus=gpus or ["none"], **more)


def layout_of(model, flags, machine, engine="llama.cpp"):
    build = named_build(engine)
    model = model_named(model) if isinstance(model, str) else model
    settings = parse_flags(split_words(flags), family=build.family).settings
    return resolve(Setup(model, machine, build), settings)


def device_of(layout):
    """By tensor name; tensors that are not loaded are left out."""
    names, places = table_of(layout.setup.model).names, layout.placement.tensor_places
    devices = layout.placement.names
    return {n: devices[p] for n, p in zip(names, places, strict=True) if p < len(devices)}


def blocks_on(layout, device, part="ffn_down_exps.weight"):
    found = device_of(layout).items()
    return [int(name.split(".")[1]) for name, d in found if d == device and name.endswith(part)]
