"""Throughput through a failover, as SVG. No I/O."""

from html import escape
from math import ceil, floor, log10
from typing import Any

WIDTH, HEIGHT = 720, 300
LEFT, RIGHT, TOP, BOTTOM = 56, 16, 36, 44
COLOURS = ("#1f6feb", "#d1580b")


def tick_step(most: float) -> float:
    """1, 2 or 5 times a power of ten, for up to eight ticks."""
    power = 10.0 ** floor(log10(most / 8))
    return next(step * power for step in (1, 2, 5, 10) if most / (step * power) <= 8)


def ticks(most: float) -> list[float]:
    step = tick_step(most)
    return [step * i for i in range(ceil(most / step) + 1)]


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#333") -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">'
            f"{escape(words)}</text>")


def svg(timeline: dict[str, Any]) -> str:
    """`curves` has (seconds, MB/s) pairs for each program, and `outage` the cut and its end."""
    curves: dict[str, list[tuple[float, float]]] = timeline["curves"]
    points = [point for curve in curves.values() for point in curve]
    last = max(time for time, _ in points)
    rates = ticks(max(rate for _, rate in points))

    def x(time: float) -> float:
        return LEFT + time / last * (WIDTH - LEFT - RIGHT)

    def y(rate: float) -> float:
        return HEIGHT - BOTTOM - rate / rates[-1] * (HEIGHT - TOP - BOTTOM)

    cut, repaired = (x(time) for time in timeline["outage"])
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="12">',
        "<title>Throughput through a failover</title>",
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>',
        f'<rect x="{cut:.1f}" y="{TOP}" width="{repaired - cut:.1f}" '
        f'height="{HEIGHT - TOP - BOTTOM}" fill="#f0f0f0"/>',
        text((cut + repaired) / 2, TOP - 6, "the first cable is silent"),
        text(LEFT - 8, TOP - 14, "MB/s", "end"),
        text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 8, "seconds"),
    ]
    for rate in rates:
        parts += [f'<path d="M{LEFT} {y(rate):.1f}H{WIDTH - RIGHT}" stroke="#ddd"/>',
                  text(LEFT - 8, y(rate) + 4, f"{rate:g}", "end")]
    parts += [text(x(time), HEIGHT - BOTTOM + 18, f"{time:g}")
              for time in ticks(last) if time <= last]
    for place, ((name, curve), colour) in enumerate(zip(curves.items(), COLOURS)):
        line = " ".join(f"{x(time):.1f},{y(rate):.1f}" for time, rate in curve)
        parts += [f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="1.5"/>',
                  text(WIDTH - RIGHT, 14 + 14 * place, name, "end", colour)]
    return "\n".join([*parts, "</svg>", ""])
