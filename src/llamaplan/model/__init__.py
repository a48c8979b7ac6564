"""Models: the catalogue, readers of GGUF headers and configs, slices and stand-ins."""

from llamaplan.model.architectures.layers import layer_period
from llamaplan.model.catalogue.models import catalogue_names, catalogue_shape, reported_model
from llamaplan.model.loading import download_command, list_quants, load_model, with_quant
from llamaplan.model.quants.tensor_types import bits_per_weight, row_bytes
from llamaplan.model.stand_ins.slicing import slice_model
from llamaplan.model.stand_ins.synthetic import synthetic_model
from llamaplan.model.stand_ins.writing import write_stand_in

__all__ = [
    "bits_per_weight",
    "catalogue_names",
    "catalogue_shape",
    "download_command",
    "layer_period",
    "list_quants",
    "load_model",
    "reported_model",
    "row_bytes",
    "slice_model",
    "synthetic_model",
    "with_quant",
    "write_stand_in",
]
