"""The benchmark's results as a Markdown table."""

from typing import Any

_HEADER = (
    "case",
    "ours, images/s",
    "peer, images/s",
    "ratio",
    "share of matmul rate",
    "compiling, s",
    "peak, GB",
    "difference",
)


def table(report: dict[str, Any]) -> str:
    """A cell with two figures has ours first."""
    matmul, cases = report["matmul"], report["cases"]
    peak = max(matmul["ours"], matmul["peer"]) if matmul else None
    rows = [_HEADER, ("---",) * len(_HEADER), *(_row(n, case, peak) for n, case in cases.items())]
    lines = [f"| {' | '.join(row)} |" for row in rows] + [""]
    if matmul:
        lines.append(f"Matmul, GFLOP/s: {_ways(matmul, 1e9)}")
    lines += [f"{name}: {_ways(case, 1)}" for name, case in cases.items() if len(case["ways"]) > 2]
    lines += [f"bfloat16 against float32, {n}: {d:.1e}" for n, d in report["bfloat16"].items()]
    lines += [f"Skipped {name}: it {reason}." for name, reason in report["skipped"].items()]
    lines += [f"The answers differ in {name}." for name in report["disagree"]]
    return "\n".join(lines)


def _row(name: str, case: dict[str, Any], peak: float | None) -> tuple[str, ...]:
    sides, flops = list(case["peak_gb"]), case.get("flops_per_image")
    return (
        name,
        _rate(case["ours"]),
        *((_rate(case["peer"]), f"{case['ratio']:.2f}") if case["peer"] else ("", "")),
        ", ".join(f"{case[side] * flops / peak:.0%}" for side in sides) if flops and peak else "",
        ", ".join(f"{case['compile_seconds'][side]:.0f}" for side in sides),
        ", ".join(f"{case['peak_gb'][side]:.1f}" for side in sides),
        f"{case['difference']:.0e}" if "difference" in case else "",
    )


def _ways(case: dict[str, Any], unit: float) -> str:
    return ", ".join(f"{way} {_rate(rate / unit)}" for way, rate in case["ways"].items())


def _rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
