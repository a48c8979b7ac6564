"""What a fake engine allocates and how fast it runs. It shares no code with llamaplan.

It places tensors by the engines' rules, and fails where a device, a GPU's share or the RAM is
overfull. Its speeds are only plausible.
"""

import json
import os
import re
import struct
from collections import Counter

MIB = 2**20
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_CACHE_BYTES = {"f16": 2, "bf16": 2, "f32": 4, "q8_0": 34 / 32, "q4_0": 18 / 32}
_CONTEXT_MIB = 64  # what a backend takes once it runs kernels


class RefusedError(Exception):
    pass


def read_model(path, notes_folder):
    """Its numbers, and each tensor's name and size in the file's order."""
    if not os.path.isfile(path) or not os.stat(path).st_size:
        raise RefusedError(f"gguf_init_from_file: failed to open GGUF file '{path}'")
    note = os.path.join(notes_folder, f"{os.stat(path).st_size}.json")  # parsing takes a second
    if not os.path.exists(note):
        with open(note, "w") as file:
            json.dump(_parse(path), file)
    with open(note) as file:
        return json.load(file)


def _parse(path):
    with open(path, "rb") as file:

        def number(code):
            return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]

        def value(kind):
            if kind == 9:
                kind = number("I")
                return [value(kind) for _ in range(number("Q"))]
            return file.read(number("Q")).decode() if kind == 8 else number(_NUMBERS[kind])

        file.seek(8)
        tensor_count, key_count = number("Q"), number("Q")
        keys = {value(8).partition(".")[2]: value(number("I")) for _ in range(key_count)}
        names, offsets = [], []
        for _ in range(tensor_count):
            names.append(value(8))
            file.read(8 * number("I") + 4)
            offsets.append(number("Q"))
        ends = [*offsets[1:], os.stat(path).st_size - file.tell()]
    sizes = [end - start for start, end in zip(offsets, ends, strict=True)]
    numbers = {key: found for key, found in keys.items() if isinstance(found, int)}
    return {
        **numbers,
        "vocabulary": len(keys["ggml.tokens"]),
        "tensors": [*zip(names, sizes, strict=True)],
    }


class Load:
    def __init__(self, rig, model, flags, context, *, is_bench=False, is_server=False):
        self.rig, self.model, self.flags, self.context = rig, model, flags, context
        self.is_ik, self.is_bench = rig["family"] == "ik", is_bench
        self.blocks, self.ubatch = model["block_count"], min(int(flags.get("-ub", 512)), context)
        self.devices = self._devices()
        self.layers = self._layers()
        self.places = [self._place(name) for name, _ in model["tensors"]]
        self.weights, self.cache, self.compute = Counter(), Counter(), Counter()
        for (_, size), place in zip(model["tensors"], self.places, strict=True):
            self.weights[place] += size
        for block in range(self.blocks):
            is_on_host = flags.get("-nkvo", "0") != "0"
            self.cache["Host" if is_on_host else self.layers[block]] += self._cache_bytes(block)
        for place in {*self.layers, "Host"}:
            self.compute[place] = 4 * self.ubatch * 4 * model["embedding_length"]
        outputs = int(flags.get("-np", 4)) if is_server else self.ubatch
        self.compute[self.layers[-1]] += 4 * outputs * model["vocabulary"] * (not self.is_ik)

    def _list(self, flag):
        return re.split("[/;]" if self.is_bench and not self.is_ik else "[,/]", self.flags[flag])

    def _devices(self):
        by_name = {device["name"]: device for device in self.rig["devices"]}
        if "-dev" not in self.flags:
            cards = {name: device for name, device in by_name.items() if not device["shares_ram"]}
            return by_name if self.is_ik else cards or by_name
        names = [name for name in self._list("-dev") if name != "none"]
        if unknown := set(names) - set(by_name):
            raise RefusedError(f'error while handling argument "-dev": invalid device: {unknown}')
        return {name: by_name[name] for name in names}

    def _layers(self):
        """The place of each block, then the output's."""
        asked, names = int(self.flags.get("-ngl", 999)), list(self.devices)
        if not names or not asked:
            return ["Host"] * (self.blocks + 1)
        first = max(self.blocks + (not self.is_ik) - asked, 0)
        shares = [device["free_mib"] for device in self.devices.values()]
        if "-ts" in self.flags:
            shares = [*map(float, self._list("-ts")), *[0.0] * len(names)][: len(names)]
        limits = [sum(shares[: i + 1]) / sum(shares) for i in range(len(names))]
        count = self.blocks + 1 - first
        if self.is_ik:
            return ["Host"] * first + self._by_bytes(first, names, limits)
        on_gpus = [names[sum(i / count >= limit for limit in limits[:-1])] for i in range(count)]
        return ["Host"] * first + on_gpus

    def _by_bytes(self, first, names, limits):
        model, loads = self.model, [*map(self._cache_bytes, range(self.blocks)), 0]
        for name, size in model["tensors"]:
            loads[self._block(name)] += size * (name != "token_embd.weight")
        width = 2 * model["expert_feed_forward_length"] + model["embedding_length"]
        room = (
            4 * self.ubatch * (model["expert_used_count"] * width + 2 * model["embedding_length"])
        )
        loads[-1] += max(4 * self.ubatch * model["vocabulary"] - room, 0)
        whole, done, index, places = sum(loads[first:]) + room * len(names), room, 0, []
        for load in loads[first:]:
            while index < len(names) - 1 and done + load / 2 >= limits[index] * whole:
                index, done = index + 1, done + room
            places.append(names[index])
            done += load
        return places

    def _block(self, name):
        return int(name.split(".")[1]) if name.startswith("blk.") else self.blocks

    def _place(self, name):
        separator = ";" if self.is_bench and not self.is_ik else ","
        for rule in filter(None, self.flags.get("-ot", "").split(separator)):
            pattern, _, place = rule.rpartition("=")
            if place not in ("CPU", *(device["name"] for device in self.rig["devices"])):
                raise RefusedError(f"Available buffer types: not {place}")
            if re.search(pattern, name):
                return "Host" if place == "CPU" else place
        count, block = int(self.flags.get("--n-cpu-moe", 0)), self._block(name)
        is_moved = block >= self.blocks - count if self.is_ik else block < count
        if name == "token_embd.weight" or ("_exps" in name and is_moved):
            return "Host"
        return self.layers[block]

    def _cache_bytes(self, block):
        model, tokens = self.model, self.context
        if "attention.sliding_window" in model and block % 2 == 0 and not self.is_ik:
            tokens = min(tokens, model["attention.sliding_window"] + self.ubatch)
        width = model.get("attention.key_length", 64) * model["attention.head_count_kv"]
        kinds = (self.flags.get(flag, "f16") for flag in ("-ctk", "-ctv"))
        return tokens * width * sum(_CACHE_BYTES[kind] for kind in kinds)

    def mib(self, place):
        return (self.weights[place] + self.cache[place] + self.compute[place]) / MIB

    def check_room(self):
        host_mib = self.mib("Host")
        for name, device in self.devices.items():
            needed_mib = self.mib(name) + _CONTEXT_MIB
            if device["shares_ram"]:
                host_mib += max(needed_mib - device["carved_mib"], 0)
            if needed_mib + self._mapped_mib(name) > device["free_mib"]:
                raise RefusedError(f"allocating {needed_mib:.2f} MiB on {name}: out of memory")
        if host_mib > self.rig["free_ram_mib"]:
            raise RefusedError(f"failed to allocate buffer of size {host_mib * MIB:.0f}")

    def _mapped_mib(self, name):
        """Metal maps a file from its first tensor to its last, whoever computes on the rest."""
        own = [index for index, place in enumerate(self.places) if place == name]
        if not (
            own and name.startswith("MTL") and self.flags.get("-lm", "mmap").startswith("mmap")
        ):
            return 0
        span = self.model["tensors"][own[0] : own[-1] + 1]
        return (sum(size for _, size in span) - self.weights[name]) / MIB

    def tokens_a_second(self, prompt_tokens):
        rates = {device["name"]: device["gbs"] for device in self.rig["devices"]}
        rates["Host"] = self.rig["ram_gbs"]
        used = self.model["expert_used_count"] / self.model["expert_count"]
        seconds = 0.003
        for (name, size), place in zip(self.model["tensors"], self.places, strict=True):
            share = used if "_exps" in name else name != "token_embd.weight"
            seconds += size * share / (0.6e9 * rates[place])
        return min(prompt_tokens or 1, self.ubatch) ** 0.4 / seconds
