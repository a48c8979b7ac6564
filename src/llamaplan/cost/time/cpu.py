"""Time on a CPU: the host's, or an RPC server's."""

import re
from functools import lru_cache
from math import inf

from llamaplan.cost.caches import RecurrentState
from llamaplan.cost.constants import Rates, larger_of, slower_of, type_factor_name, without_overlap
from llamaplan.cost.repacking import ARM_ISAS, is_repacked, lacks_vector_code
from llamaplan.cost.residency import is_mapped
from llamaplan.cost.setup import Layout
from llamaplan.cost.time.host import core_age_years, core_slowness, has_cores_withheld
from llamaplan.cost.time.step import Load
from llamaplan.cost.time.work import Attention, DeviceWork, Matrices
from llamaplan.domain import FLOAT_TYPES, Cpu, Layer, Ram, Test

_USUAL_THREADS, _USUAL_HEAD_LENGTH = 16, 128
_EFFICIENCY_CORE = 0.45  # of a fast core: half the vector width at a lower clock
_SECOND_THREAD = 0.1  # of a core, for arithmetic
_DOT_ISAS = ("avx_vnni", "avx512_vnni", "amx", "i8mm")
_CODEBOOK = re.compile(r"iq[123]_(xxs|xs|s|m)(_r4)?|iq\d_kt")
_SIMPLE = re.compile(r"q[458]_[01]|f32")
_TILED_WHEN_DENSE = ("q8_0", "q4_0", "q5_0", "iq4_nl", *FLOAT_TYPES)  # by llamafile's kernels
# A build without this CPU's vector instructions against a native one, as measured with
# conda-forge's b9222 on Zen 3: on Q8_0, and on Q4_K_M.
_SCALAR_SLOWDOWN_SIMPLE, _SCALAR_SLOWDOWN_OTHER = 1 / 0.45, 1 / 0.1


@lru_cache(maxsize=256)
def _type_traits(type_name: str) -> tuple[bool, bool]:
    return bool(_CODEBOOK.fullmatch(type_name)), bool(_SIMPLE.fullmatch(type_name))


def is_codebook(type_name: str) -> bool:
    """Its weights are looked up, which a CPU does slowly."""
    return _type_traits(type_name)[0]


class CpuTime:
    def __init__(self, layout: Layout, rates: Rates, cpu: Cpu, ram: Ram, threads: int) -> None:
        self.layout, self.rates, self.threads = layout, rates, threads
        self.traits = layout.traits
        self.is_scalar = lacks_vector_code(layout.setup.build.cpu_features) or cpu.isa == "sse"
        # Many cores on one mesh (Xeon, Arm servers) are each far from memory.
        self.is_mesh = cpu.fabric_gbs is None and ram.channels > 2 * cpu.sockets
        self.latency = core_slowness(cpu, ram, rates)
        self.leaves_no_core = threads >= cpu.cores and bool(layout.placement.sites)
        self.sockets, cores = cpu.sockets, cpu.cores
        fast = min(threads, max(cpu.performance_cores, 1), cores)
        busy_cores = fast + _EFFICIENCY_CORE * (min(threads, cores) - fast)
        self.doubled = doubled = min(max(threads - cores, 0) / cores, 1)
        # Threads beyond the CPUs take turns to reach each barrier, and sleep meanwhile. Under a
        # quota they see more CPUs than they get, so they spin, which slows all the work.
        self.threads_per_cpu = max(threads / cpu.hardware_threads, 1)
        is_spinning = threads > cpu.hardware_threads and has_cores_withheld(cpu)
        self.starved: float = self.threads_per_cpu**2 if is_spinning else 1
        width = (cpu.vector_bits_per_cycle / 512) ** rates["cpu_width_power"]
        # Vector kernels gain half as much from a newer core as ordinary code does.
        core_hz = cpu.clock_ghz * 1e9 / rates["cpu_core_age"] ** (core_age_years(cpu, ram) / 2)
        self.plain_hz: float = busy_cores * (1 + _SECOND_THREAD * doubled) * core_hz
        self.vector_hz = self.plain_hz * width
        self.dot_hz = self.vector_hz * (
            rates["cpu_dot_instructions"] if cpu.isa in _DOT_ISAS else 1
        )
        # On x86, llama.cpp's untiled kernels keep to AVX2 (ggml-cpu/arch/x86/quants.c). On Arm
        # they unpack 128 bits at a time.
        narrow = (min(cpu.vector_bits_per_cycle, 512) / 512) ** rates["cpu_width_power"]
        self.row_hz = self.plain_hz * narrow * (rates["arm_rows"] if cpu.isa in ARM_ISAS else 1)
        core_gbs = rates["mesh_core_gbs" if self.is_mesh else "core_gbs"]
        self.cores_byte_s = self.starved / (busy_cores * core_gbs * 1e9)
        self.memory_byte_s = self._memory_byte_s(cpu, ram) * self.starved
        self.byte_s = slower_of(self.memory_byte_s, self.cores_byte_s)

    def _memory_byte_s(self, cpu: Cpu, ram: Ram) -> float:
        rates = self.rates
        if ram.measured_gbs:
            memory_s = 1 / (ram.measured_gbs * rates["measured_read"])
        else:
            share = rates["ram_read"] / rates["ram_age"] ** core_age_years(cpu, ram)
            share = share * (rates["ddr5_read"] if "DDR5" in ram.kind else 1)
            memory_s = larger_of(1 / (ram.bandwidth_gbs * share), 1 / (cpu.fabric_gbs or inf))
        return memory_s / (rates["sockets_read"] if self.sockets > 1 else 1) / 1e9

    def _weight_byte_s(self, matrices: Matrices) -> float:
        """On several sockets, a page is quick only for the threads of the one that it lies on."""
        if self.sockets == 1:
            return self.byte_s
        layout, rates = self.layout, self.rates
        share = rates["sockets_expert_read"] if matrices.is_expert else 1.0
        # Pages stay where they are first touched. A loader that copies them touches them all.
        is_copied = not is_mapped(layout) or is_repacked(layout, matrices.type_name)
        if layout.settings.numa is None or (layout.settings.numa == "distribute" and is_copied):
            share = share * rates["sockets_unplaced"]
        return slower_of(self.memory_byte_s / share, self.cores_byte_s)

    def _type_cost(self, type_name: str, test: Test) -> float:
        is_looked_up, is_simple = _type_traits(type_name)
        cost = self.rates.get(type_factor_name(type_name, test), 1.0)
        if self.is_scalar:
            return cost * (_SCALAR_SLOWDOWN_SIMPLE if is_simple else _SCALAR_SLOWDOWN_OTHER)
        if is_looked_up and not (test == "pp" and self.traits.has("unpacks_codebooks_once")):
            return cost * self.rates["cpu_codebook"]
        return cost * (2 if type_name in FLOAT_TYPES and test == "pp" else 1)

    def matrices_s(self, matrices: Matrices, load: Load) -> tuple[float, float]:
        """The time to read them, and the time to multiply them; the two overlap."""
        size_bytes, weights = matrices.size_bytes * load.touched, matrices.weights * load.touched
        read_s = size_bytes * self._weight_byte_s(matrices)
        if self._is_tiled(matrices):
            return read_s, weights * self._tiled_cycles(matrices.type_name, load) / self.dot_hz
        # A few rows are fetched for their first token. Their other tokens find them in the cache,
        # and meanwhile that core fetches nothing.
        first_s, further_s = (weights * s for s in self._row_seconds(matrices.type_name, load))
        fetching_s = size_bytes * self.cores_byte_s
        cores_s = slower_of(fetching_s, first_s) + further_s
        return read_s, without_overlap(cores_s, fetching_s)  # the caller overlaps the two again

    def _is_tiled(self, matrices: Matrices) -> bool:
        name = matrices.type_name
        return (
            self.traits.has_iqk_kernels
            or is_repacked(self.layout, name)
            or (name in _TILED_WHEN_DENSE and not matrices.is_expert)
        )

    def _row_seconds(self, type_name: str, load: Load) -> tuple[float, float]:
        """For each weight: of its first token, and of all others. Each unpacks it anew."""
        token_s = 2 / (self.rates["cpu_matrix"] * self.row_hz)
        first_s = token_s * self._type_cost(type_name, "tg") * self.starved
        further_s = token_s * self._type_cost(type_name, "pp") * self._scaling_loss()
        return first_s, further_s * (load.tokens - 1)

    def _tiled_cycles(self, type_name: str, load: Load) -> float:
        """For each weight. Its first token pays for unpacking it, and the others share that."""
        rates = self.rates
        aged: float = rates["cpu_age"] ** self.traits.age_years
        cycles = self._type_cost(type_name, "tg") * aged / rates["cpu_decode"] * self.starved
        if load.step_tokens == 1:
            return cycles
        # Tiles gain nothing on a token or two.
        best = rates["ik_cpu_matrix" if self.traits.has_iqk_kernels else "cpu_tiled_matrix"]
        gain: float = best ** (load.tokens / (load.tokens + rates["cpu_half_tokens"]))
        cost = self._type_cost(type_name, "pp") * aged
        further: float = 2 * (load.tokens - 1) * cost / (rates["cpu_matrix"] * gain)
        return cycles + further * self._scaling_loss()

    def barriers_s(self, work: DeviceWork) -> float:
        rates = self.rates
        meeting = (self.threads / _USUAL_THREADS) ** rates["cpu_thread_power"]
        meeting = meeting * (1 + self.doubled)  # a thread that spins slows the other on its core
        layers = work.ffn_layers + work.mixer_layers * rates["cpu_mixer_layer"]
        layers = layers * (1 if self.layout.experts_used else rates["cpu_dense_layer"])
        if self.leaves_no_core:  # a driver's thread then takes turns with one of them
            meeting = meeting * rates["cpu_no_spare_core"]
        layer_us: float = rates["cpu_layer_us"] * meeting * self.latency
        return layers * layer_us * max(self.starved, self.threads_per_cpu) / 1e6

    def attention_s(self, attention: Attention, tokens: int, depth: float) -> float:
        """Of one sequence."""
        rates, cache, layer = self.rates, attention.cache, attention.cache.layer
        if isinstance(cache, RecurrentState):
            cycles = cache.updated_elements * tokens * rates["cpu_recurrent_cycles"]
            return attention.count * cycles / self.plain_hz * self.starved
        cells = cache.attended(depth, tokens, "CPU")
        cycles = cache.flops(1, cells) * self._attention_cycles(layer, "tg")
        if tokens > 1:
            further = cache.flops(tokens, cells) * (1 - 1 / tokens)
            cycles = cycles + further * self._attention_cycles(layer, "pp")
        arithmetic_s = cycles / self.vector_hz * self._scaling_loss()
        return attention.count * slower_of(arithmetic_s, cells * cache.read_bytes * self.byte_s)

    def _attention_cycles(self, layer: Layer, test: Test) -> float:
        """For each FLOP of a sequence's first token (tg), or of its further ones (pp)."""
        rates = self.rates
        rate = rates["cpu_token_attention" if test == "tg" else "cpu_prompt_attention"]
        if self.traits.has_iqk_kernels and self.layout.flash:
            rate = rate * rates["ik_cpu_attention"]
        elif self.layout.flash and test == "tg":
            # That kernel pays for each head and cached token, so a short head saves nothing.
            rate = rate / rates["cpu_flash_token"] * min(layer.key_length / _USUAL_HEAD_LENGTH, 1)
        if self.is_scalar:
            rate = rate / _SCALAR_SLOWDOWN_SIMPLE
        kind = "flash" if self.layout.flash else "plain"
        return rates.get(type_factor_name(f"{kind}_attention", test), 1.0) / rate

    def _scaling_loss(self) -> float:
        return (1 + self.threads * self.sockets / self.rates["cpu_half_threads"]) * self.starved
