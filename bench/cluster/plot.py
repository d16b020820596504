"""Predicted against measured latency, on logarithmic axes, as SVG."""

import math
from typing import NamedTuple

SIDE = 400
MARGIN = 60
TICKS = (10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000)
STYLES = ('fill="none" stroke="#0072b2" stroke-width="1.5"', 'fill="#d55e00" fill-opacity="0.8"')
BAND = 0.2


class Point(NamedTuple):
    measured: float
    predicted: float


def plot(series: dict[str, list[Point]]) -> str:
    values = [value for points in series.values() for point in points for value in point]
    low = max(tick for tick in TICKS if tick <= max(min(values), TICKS[0]))
    high = min(tick for tick in TICKS if tick >= min(max(values), TICKS[-1]))
    top, bottom, whole = MARGIN, MARGIN + SIDE, SIDE + 2 * MARGIN

    def x(value: float) -> float:
        return round(MARGIN + SIDE * math.log(value / low) / math.log(high / low), 1)

    def y(value: float) -> float:
        return round(whole - x(value), 1)

    def text(at: tuple[float, float], words: object, anchor: str = "middle") -> str:
        return f'<text x="{at[0]}" y="{at[1]}" text-anchor="{anchor}">{words}</text>'

    parts = [f'<rect width="{whole}" height="{whole}" fill="white"/>']
    for tick in (tick for tick in TICKS if low <= tick <= high):
        parts.append(
            f'<path d="M{x(tick)} {top}V{bottom}M{top} {y(tick)}H{bottom}" stroke="#ddd"/>'
        )
        parts += [text((x(tick), bottom + 18), tick), text((top - 6, y(tick) + 4), tick, "end")]
    for factor, dashes in ((1.0, "none"), (1 - BAND, "4"), (1 + BAND, "4")):
        start, end = max(low, low / factor), min(high, high / factor)
        line = f"M{x(start)} {y(start * factor)}L{x(end)} {y(end * factor)}"
        parts.append(f'<path d="{line}" stroke="#777" stroke-dasharray="{dashes}"/>')
    for row, ((label, points), style) in enumerate(zip(series.items(), STYLES, strict=True)):
        centres = [(x(point.measured), y(point.predicted)) for point in points]
        centres.append((top + 16, top + 18 * (row + 1)))
        parts += [f'<circle cx="{cx}" cy="{cy}" r="4" {style}/>' for cx, cy in centres]
        parts.append(text((top + 26, centres[-1][1] + 4), label, "start"))
    parts += [
        text((whole / 2, top - 20), f"p95 on a real cluster; the dashes are {BAND:.0%} off"),
        text((whole / 2, whole - 16), "Measured (ms)"),
        f'<g transform="rotate(-90)">{text((-whole / 2, 16), "Predicted (ms)")}</g>',
    ]
    size = f'width="{whole}" height="{whole}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
