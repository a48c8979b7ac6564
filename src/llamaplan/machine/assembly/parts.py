"""A machine taken apart, so that each part carries its own assumptions and notes."""

from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

from llamaplan.domain import Cpu, Device, Disk, InputError, Machine, Ram, Shell, System
from llamaplan.machine.text.phrase import check_device_count

WHOLE = ""  # in `assumed`: the whole part is a guess
Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class Part(Generic[Value]):
    value: Value
    assumed: tuple[str, ...] = ()  # field names
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # notes that can change a verdict

    def assuming(self, *fields: str, note: str = "") -> Self:
        notes = (*self.notes, note) if note else self.notes
        return replace(self, assumed=(*self.assumed, *fields), notes=notes)

    def noting(self, note: str) -> Self:
        return self.assuming(note=note)

    def doubting(self, doubt: str, *guessed_fields: str) -> Self:
        return replace(self.assuming(*guessed_fields), doubts=(*self.doubts, doubt))

    def knowing(self, *fields: str) -> Self:
        return replace(self, assumed=tuple(name for name in self.assumed if name not in fields))

    def guesses(self, field: str) -> bool:
        return WHOLE in self.assumed or field in self.assumed


@dataclass(frozen=True, slots=True)
class Parts:
    cpu: Part[Cpu]
    ram: Part[Ram]
    gpus: tuple[Part[Device], ...] = ()
    remotes: tuple[Part[Device], ...] = ()
    other_notes: tuple[str, ...] = ()
    # As in a Machine.
    unused_gpus: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    os: System | None = None
    shell: Shell | None = None
    ram_margin_mib: float | None = None
    disk: Disk | None = None

    def with_gpus(self, gpus: tuple[Part[Device], ...]) -> Self:
        """In place of all that the engine and the driver said of the old ones."""
        return replace(self, gpus=gpus, unused_gpus=(), left_out=(), other_notes=())


def assemble(parts: Parts, *, name: str = "", is_local: bool = False) -> Machine:
    devices = (*parts.remotes, *parts.gpus)
    check_device_count(len(devices))
    cards = [gpu.value.name for gpu in parts.gpus if not gpu.value.unified]
    if cards and parts.cpu.value.name.startswith("Apple M") and not is_local:
        raise InputError(
            f"A Mac with an {parts.cpu.value.name} cannot drive a card ({cards[0]}). Name another "
            f'CPU, or put the card in a second host: --rpc "10.0.0.2:50052 {cards[0]} 10GbE".'
        )
    labelled: list[tuple[str, str, Part[Cpu] | Part[Ram] | Part[Device]]] = [
        ("cpu", "CPU", parts.cpu),
        ("ram", "RAM", parts.ram),
    ]
    labelled += [(f"gpus.{i}", _label(part.value), part) for i, part in enumerate(devices)]
    assumed = [f"{path}.{field}".rstrip(".") for path, _, p in labelled for field in p.assumed]
    notes = [f"{label}: {note}" for _, label, part in labelled for note in part.notes]
    doubts = [f"{label}: {doubt}" for _, label, part in labelled for doubt in part.doubts]
    machine = Machine(
        cpu=parts.cpu.value,
        ram=parts.ram.value,
        gpus=tuple(part.value for part in devices),
        name=name,
        assumed=tuple(dict.fromkeys(assumed)),
        is_local=is_local,
        notes=tuple(dict.fromkeys([*notes, *parts.other_notes])),
        doubts=tuple(dict.fromkeys(doubts)),
        unused_gpus=parts.unused_gpus,
        left_out=parts.left_out,
        os=parts.os,
        shell=parts.shell,
        ram_margin_mib=parts.ram_margin_mib,
        disk=parts.disk,
    )
    check_system(machine)
    return machine


def check_system(machine: Machine) -> None:
    if machine.os not in (None, "macos") and any(g.backend == "Metal" for g in machine.gpus):
        raise InputError(
            f"Metal runs on macOS alone, not on {machine.os}. Drop --os, or put vulkan after the "
            "GPU's name."
        )
    seen_mib = machine.ram.size_gib * 1024 - machine.carved_mib
    if (machine.ram_margin_mib or 0) >= seen_mib:
        raise InputError(
            f"The RAM that is kept for the system and the GPU leaves none of the "
            f"{machine.ram.size_gib:.4g} GiB. Lower --ram-margin, or give more RAM."
        )


def take_apart(machine: Machine) -> Parts:
    def part(value: Value, path: str, label: str) -> Part[Value]:
        fields = [a[len(path) + 1 :] for a in machine.assumed if f"{a}.".startswith(f"{path}.")]
        notes, doubts = (
            tuple(text[len(label) + 2 :] for text in texts if text.startswith(f"{label}: "))
            for texts in (machine.notes, machine.doubts)
        )
        return Part(value, tuple(fields), notes, doubts)

    devices = [part(gpu, f"gpus.{i}", _label(gpu)) for i, gpu in enumerate(machine.gpus)]
    labels = ("CPU: ", "RAM: ", *(f"{_label(gpu)}: " for gpu in machine.gpus))
    return Parts(
        cpu=part(machine.cpu, "cpu", "CPU"),
        ram=part(machine.ram, "ram", "RAM"),
        gpus=tuple(device for device in devices if device.value.backend != "RPC"),
        remotes=tuple(device for device in devices if device.value.backend == "RPC"),
        other_notes=tuple(note for note in machine.notes if not note.startswith(labels)),
        unused_gpus=machine.unused_gpus,
        left_out=machine.left_out,
        os=machine.os,
        shell=machine.shell,
        ram_margin_mib=machine.ram_margin_mib,
        disk=machine.disk,
    )


def _label(device: Device) -> str:
    return device.address or device.name
