"""Draws the figures of `compare.py --json` as an SVG: each row's speed over that of the vendor and of Triton."""

import argparse
import json
import re
from html import escape

PEERS = {"vendor": ("PyTorch, cuBLAS or cuDNN", "#3b7dd8"), "triton": ("Triton", "#e08a1e")}
LEFT, UNIT, ROW, TOP, LONGEST = 290, 230, 24, 50, 1.6


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(y: float, length: float, colour: str, x: float = LEFT) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="9" fill="{colour}"/>'


def chart(device: str, results: dict[str, dict[str, float | str]]) -> str:
    width, height = LEFT + LONGEST * UNIT + 50, TOP + ROW * len(results) + 22
    parts = [
        f'<rect width="{width:.0f}" height="{height}" fill="white"/>',
        text(10, 18, f"Our speed on {device}, over"),
    ]
    for place, (name, colour) in enumerate(PEERS.values()):
        parts += [bar(9 + 15 * place, 20, colour, LEFT), text(LEFT + 26, 18 + 15 * place, name)]
    for row, (title, rates) in enumerate(results.items()):
        parts.append(text(LEFT - 8, TOP + ROW * row + 14, title, "end"))
        for place, (peer, (_, colour)) in enumerate(PEERS.items()):
            ours, theirs, y = rates.get("ours"), rates.get(peer), TOP + ROW * row + 10 * place
            if isinstance(ours, float) and isinstance(theirs, float):
                length = min(ours / theirs, LONGEST) * UNIT
                parts += [bar(y, length, colour), text(LEFT + length + 4, y + 8, f"{ours / theirs:.2f}")]
    parts += [
        f'<path d="M{LEFT + UNIT} {TOP - 4}V{height - 20}" stroke="black" stroke-dasharray="2 2"/>',
        text(LEFT + UNIT, height - 7, f"equal; bars are cut at {LONGEST}", "middle"),
    ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" font-size="11"'
    return "\n".join([f'{head} font-family="sans-serif">', *parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", help="the file that compare.py wrote")
    parser.add_argument("--only", default="", help="regular expression that picks rows")
    options = parser.parse_args()
    with open(options.figures) as file:
        run = json.load(file)
    print(chart(run["device"], {title: row for title, row in run["results"].items() if re.search(options.only, title)}))


if __name__ == "__main__":
    main()
