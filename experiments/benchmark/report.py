"""Formats the benchmark's results as a Markdown table."""

from typing import Any

from cond_attention.benchmark.timing import format_throughput

_HEADER = (
    "case",
    "ours, images/s",
    "peer, images/s",
    "ratio",
    "ratio to float32",
    "share of matmul rate",
    "CPU ms for an image",
    "compiling, s",
    "peak, GB",
    "difference",
)


def table(report: dict[str, Any]) -> str:
    """Returns the table and the notes below it. A cell with two figures has ours first."""
    matmul, cases = report["matmul"], report["cases"]
    matmul_flops = max(matmul["ours"], matmul["peer"]) if matmul else None
    rows = [
        _HEADER,
        ("---",) * len(_HEADER),
        *(_row(name, case, matmul_flops) for name, case in cases.items()),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows] + [""]
    if matmul:
        lines.append(f"Matmul, GFLOP/s: {_format_variants(matmul, 1e9)}")
    lines += [
        f"{name}: {_format_variants(case, 1)}"
        for name, case in cases.items()
        if len(case["ways"]) > 2
    ]
    lines += [f"bfloat16 against float32, {n}: {d:.1e}" for n, d in report["bfloat16"].items()]
    lines += [f"Skipped {name}: it {reason}." for name, reason in report["skipped"].items()]
    lines += [f"The answers differ in {name}." for name in report["disagree"]]
    return "\n".join(lines)


def _row(name: str, case: dict[str, Any], matmul_flops: float | None) -> tuple[str, ...]:
    """Returns a case's cells. `matmul_flops` is the faster library's FLOP/s in `matmul`."""
    sides = list(case["peak_gb"])
    flops = case.get("flops_per_image")
    matmul_shares = ""
    if flops and matmul_flops:
        matmul_shares = ", ".join(f"{case[side] * flops / matmul_flops:.0%}" for side in sides)
    return (
        name,
        format_throughput(case["ours"]),
        *((format_throughput(case["peer"]), f"{case['ratio']:.2f}") if case["peer"] else ("", "")),
        f"{case['float32_ratio']:.2f}" if case.get("float32_ratio") else "",
        matmul_shares,
        ", ".join(format_throughput(1000 * case["cpu_seconds"][side]) for side in sides),
        ", ".join(f"{case['compile_seconds'][side]:.0f}" for side in sides),
        ", ".join(f"{case['peak_gb'][side]:.1f}" for side in sides),
        f"{case['difference']:.0e}" if "difference" in case else "",
    )


def _format_variants(case: dict[str, Any], unit: float) -> str:
    return "; ".join(
        f"{variant} {format_throughput(throughput / unit)}"
        for variant, throughput in case["ways"].items()
    )
