"""Which one fact, of those that were assumed, would narrow a prediction's range most."""

from collections.abc import Sequence
from math import expm1, log, sqrt

from llamaplan.cost import Timing
from llamaplan.cost.time.uncertainty import MissingFact, missing_fact_widths
from llamaplan.domain import Probe, Rate

_WORDS: dict[MissingFact, str] = {
    "cpu": "the CPU's name (--cpu)",
    "host_share": "this virtual machine's share of its host (`llamaplan calibrate`)",
    "ram_speed": "the RAM's speed (as in --ram '64GB DDR5-6000')",
    "ram_channels": "the number of RAM channels (as in --ram '64GB 2ch')",
    "gpu": "the GPU's listed name, or its figures (--gpu)",
    "link": "the PCIe link (as in --gpu '3090 pcie 4.0 x16')",
    "tensor_types": "the tensors' real types (from the model's file or its repository)",
}
_LEAST_GAIN = 0.01  # in log speed


def missing_fact_notes(timing: Timing, rates: Sequence[tuple[Probe, Rate]]) -> list[str]:
    """Nothing where runs have narrowed the range, or no fact would."""
    gains = []
    for probe, rate in rates:
        if rate.evidence == "predicted":
            width = log(rate.high / rate.tps)
            for fact, own in missing_fact_widths(timing, probe).items():
                narrower = sqrt(max(width**2 - own**2, 0))
                gains.append((width - narrower, fact, probe.test, width, narrower))
    if not gains or max(gains)[0] < _LEAST_GAIN:
        return []
    _, fact, test, width, narrower = max(gains)
    return [
        f"Of what was assumed, {_WORDS[fact]} would narrow the range most: "
        f"that of {test} from +{expm1(width):.0%} to +{expm1(narrower):.0%}."
    ]
