"""The nouns, and the errors."""

from llamaplan.domain.build import Build, Dialect, Family
from llamaplan.domain.errors import DoesNotFitError, EngineError, InputError, LlamaplanError
from llamaplan.domain.machine import Backend, Cpu, Device, Machine, Ram, VectorIsa
from llamaplan.domain.model import CacheKind, Layer, MetadataValue, Model, Tensor, TypeSource
from llamaplan.domain.settings import ALL_LAYERS, LoadMode, Override, Settings

__all__ = [
    "ALL_LAYERS",
    "Backend",
    "Build",
    "CacheKind",
    "Cpu",
    "Device",
    "Dialect",
    "DoesNotFitError",
    "EngineError",
    "Family",
    "InputError",
    "Layer",
    "LlamaplanError",
    "LoadMode",
    "Machine",
    "MetadataValue",
    "Model",
    "Override",
    "Ram",
    "Settings",
    "Tensor",
    "TypeSource",
    "VectorIsa",
]
