"""Collects measurements and targets, and prints them as Markdown."""

import json
import sys


class Report:
    def __init__(self):
        self.runs, self.missed, self.wrong, self.headline = {}, [], [], {}
        self.scorecards, self.figures, self.targets = [], [], 0

    def add_scorecard(self, name, found):
        for tool, iv in found.items():
            self.scorecards.append([name, tool, f"{sum(iv['each']):.4f}", f"{iv['held out']:.4f}"])

    def add_figure(self, work, what, value):
        self.figures.append([work, what, value])

    def add(self, work, runs, gains=None):
        for tool, run in runs.items():
            gain = (gains or {}).get(tool)
            figures = [
                f"{run.seconds:.2f}",
                f"{run.megabytes:,.0f}",
                "" if gain is None else f"{gain:.12f}",
            ]
            self.runs.setdefault(work, {})[tool] = figures

    def at_least(self, work, what, value, bound):
        self._target(work, f"at least {bound}{what}", f"{value:.2f}×", value >= bound)

    def at_most(self, work, what, value, bound):
        unit = what.split(" ")[0]
        shown = f"{value:.2f}{unit}" if unit else f"{value:,.0f}" + (what if what == " MB" else "")
        self._target(work, f"at most {bound}{what}", shown, value <= bound)

    def _target(self, work, target, measured, met):
        self.targets += 1
        if not met:
            self.missed.append([work, target, measured])

    def check(self, holds, what):
        if not holds:
            self.wrong.append(what)

    def finish(self, with_targets):
        rows = [
            [work * (not position), tool, *figures]
            for work, tools in self.runs.items()
            for position, (tool, figures) in enumerate(tools.items())
        ]
        _table(["Work", "Tool", "Seconds", "Peak MB", "Gain (bits)"], "llrrr", rows)
        if self.figures:
            _table(["Work", "Figure", "Measured"], "llr", self.figures)
        if self.scorecards:
            _table(["Data", "Tool", "Total IV", "Held out"], "llrr", self.scorecards)
        if with_targets:
            print(f"{self.targets - len(self.missed)} of {self.targets} targets are met.\n")
        if with_targets and self.missed:
            _table(["Work", "Missed target", "Measured"], "llr", self.missed)
        if self.wrong:
            sys.exit("Wrong answers: " + json.dumps(self.wrong, indent=2))

    def chart(self, path, title):
        from matplotlib.figure import Figure

        runs = dict(sorted(self.headline.items(), key=lambda pair: -pair[1].seconds))
        figure = Figure(figsize=(8, 3), layout="constrained")
        colours = ["#1f77b4" if tool == "streamsplit" else "#b5b5b5" for tool in runs]
        panels = (("seconds", "{:.1f} s", "Time"), ("megabytes", "{:,.0f} MB", "Peak memory"))
        for axes, (figure_of, label, heading) in zip(
            figure.subplots(1, 2, sharey=True), panels, strict=True
        ):
            bars = axes.barh(
                list(runs), [getattr(run, figure_of) for run in runs.values()], color=colours
            )
            axes.bar_label(bars, fmt=label, padding=3, fontsize=9)
            axes.set_title(heading, loc="left", fontsize=10)
            axes.set_xticks([])
            axes.margins(x=0.28)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        figure.suptitle(title)
        figure.savefig(path, dpi=130)


def _table(headers, alignment, rows):
    rule = ["---:" if side == "r" else "---" for side in alignment]
    print("\n".join(f"| {' | '.join(row)} |" for row in (headers, rule, *rows)), end="\n\n")
