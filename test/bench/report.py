"""Collects measurements, and shows their medians as Markdown, JSON and a chart."""

import json
from collections import defaultdict
from html import escape
from pathlib import Path
from statistics import median

OURS = "kproducer"
HIGHER_IS_BETTER = ("/s", "share")


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Report:
    def __init__(self):
        self.scenario = ""
        self.versions: dict[str, str] = {}
        self._samples = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))

    def add(self, row: str, contender: str, value: float) -> None:
        """`row` ends with its unit."""
        self._samples[self.scenario][row][contender].append(value)

    def medians(self, scenario: str) -> dict[str, dict[str, float]]:
        return {
            row: {contender: median(values) for contender, values in samples.items()}
            for row, samples in self._samples[scenario].items()
        }

    def table(self, scenario: str) -> str:
        """After each peer's figure: how many times better ours is."""
        rows = self.medians(scenario)
        contenders = list(dict.fromkeys(name for figures in rows.values() for name in figures))
        lines = [[scenario, *contenders], ["---", *["---:"] * len(contenders)]]
        for row, figures in rows.items():
            lines.append([row, *(_cell(row, figures, name) for name in contenders)])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ([c.ljust(w) for c, w in zip(line, widths, strict=True)] for line in lines)
        return "".join(f"| {' | '.join(line)} |\n" for line in padded)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        tables = [self.table(scenario) for scenario in self._samples]
        (folder / "results.md").write_text("\n".join([f"{versions}\n", *tables]))
        (folder / "samples.json").write_text(json.dumps(self._samples, indent=1))

    def chart(self, wanted: list[str]) -> str:
        """An SVG with a panel of bars for each of the rows that was measured."""
        rows = {row: it for name in self._samples for row, it in self.medians(name).items()}
        shapes, y = [], 4
        for row in filter(rows.__contains__, wanted):
            better = "higher" if row.endswith(HIGHER_IS_BETTER) else "lower"
            title = f"{escape(row)} ({better} is better)"
            shapes.append(f'<text x="12" y="{(y := y + 24)}" font-weight="bold">{title}</text>')
            for contender, value in rows[row].items():
                width, y = 400 * value / max(rows[row].values()), y + 20
                color = "#1f6feb" if contender.startswith(OURS) else "#afb8c1"
                shapes += [
                    f'<text x="190" y="{y}" text-anchor="end">{escape(contender)}</text>',
                    f'<rect x="198" y="{y - 12}" width="{width:.1f}" height="15" fill="{color}"/>',
                    f'<text x="{204 + width:.1f}" y="{y}">{figure(value)}</text>',
                ]
            y += 8
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 690 {y + 8}" width="690" '
            'font-family="sans-serif" font-size="13" fill="#1f2328">\n'
            '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
        )


def _cell(row: str, figures: dict[str, float], contender: str) -> str:
    if contender not in figures:
        return ""
    theirs, ours = figures[contender], figures.get(OURS, 0)
    if contender.startswith(OURS) or ours <= 0 or theirs <= 0:
        return figure(theirs)
    ratio = ours / theirs if row.endswith(HIGHER_IS_BETTER) else theirs / ours
    return f"{figure(theirs)} ({figure(round(ratio, 2))}x)"
