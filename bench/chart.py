#!/usr/bin/env python3
"""Draws the --json output of compare.py as an SVG: each kernel's speed-up over the faster peer.

chart.py RESULTS.json > docs/speed-up.svg
"""

import json
import math
import sys
from html import escape
from pathlib import Path

LEFT, PER_DOUBLING, ROW, TOP = 190, 90, 19, 44


def main() -> None:
    ratios = {}
    for kernel, row in json.loads(Path(sys.argv[1]).read_text())["kernels"].items():
        own, *peers = (times["launch"] for times in row.values())
        ratios[kernel] = min(peers) / own
    doublings = math.ceil(math.log2(max(2, *ratios.values())))
    width, bottom = LEFT + PER_DOUBLING * doublings + 50, TOP + ROW * len(ratios)
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}"'
        ' font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>'
        '\n<text x="8" y="16" font-weight="bold">Launch speed against the faster peer</text>'
    )
    for step in range(doublings + 1):
        x = LEFT + PER_DOUBLING * step
        print(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="#ccc"/>', end="")
        print(f'<text x="{x}" y="{TOP - 9}" text-anchor="middle">{2**step}x</text>')
    for index, (kernel, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y, end = TOP + ROW * index, LEFT + PER_DOUBLING * math.log2(ratio)
        colour = "#2a6f97" if ratio >= 1 else "#c44536"
        print(f'<text x="8" y="{y + 12}">{escape(kernel)}</text>', end="")
        print(f'<path d="M{LEFT} {y + 8}H{end:.0f}" stroke="{colour}" stroke-width="13"/>', end="")
        print(f'<text x="{max(end, LEFT) + 5:.0f}" y="{y + 12}">{ratio:.1f}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
