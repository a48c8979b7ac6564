"""Numbers, as every view rounds them."""


def speed(tps: float) -> str:
    return f"{tps:,.0f}" if tps >= 100 else f"{tps:.1f}" if tps >= 1 else f"{tps:.2g}"


def gib(mib: float) -> str:
    return f"{mib / 1024:,.1f}"
