"""Every published file of the catalogue against the size of the tensors that llamaplan gives it.

python benchmarks/catalogue.py
"""

from collections import Counter

from llamaplan.model import load_model
from llamaplan.model.catalogue.entries import HEADER_BYTES_PER_TOKEN, all_entries

_TARGET = 0.01


def main() -> None:
    counts: Counter[str] = Counter()
    worst: dict[str, float] = {}
    for entry in all_entries():
        for download in entry.downloads.values():
            model = load_model(f"{entry.name}:{download.quant}")
            file_bytes = model.size_bytes + HEADER_BYTES_PER_TOKEN * model.vocab_size
            beyond_rounding = abs(file_bytes - download.size_bytes) - download.rounding_bytes
            error = max(beyond_rounding, 0) / download.size_bytes
            counts[model.type_source] += 1
            worst[model.type_source] = max(worst.get(model.type_source, 0), error)
            if error > _TARGET:
                print(f"{model.label} is {error:.1%} off")
    for source, count in counts.items():
        print(f"{source}: {count} files, the worst {worst[source]:.2%} off")


if __name__ == "__main__":
    main()
