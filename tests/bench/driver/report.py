"""A run's JSON as text, and as the tables of docs/performance.md. No I/O."""

from math import floor, log10
from typing import Any

from .figures import FEWEST_FOR_CONFIDENCE

Json = dict[str, Any]

BEGIN, END = "<!-- ./dev bench --publish writes {} from here -->", "<!-- to here -->"


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    if value == int(value):
        return f"{int(value):,}"
    return f"{value:,.{max(0, 2 - floor(log10(abs(value))))}f}"


def amount(series: Json, unit: str) -> str:
    low, high = series["quartiles"]
    spread = f" ({number(low)} to {number(high)})" if low != high else ""
    return f"{number(series['median'])} {unit}".strip() + spread


def ratio(figure: Json, series: Json) -> str:
    """With its interval, which says so if it rests on too few pairs."""
    low, high = series["ratio_interval"]
    exact = len(figure["ours"]["samples"]) == 1
    remarks = [f"{number(low)} to {number(high)}"] * (low != high)
    if series["pairs"] < FEWEST_FOR_CONFIDENCE and not exact:
        remarks.append(f"only {series['pairs']}")
    return number(series["ratio"]) + (f" ({'; '.join(remarks)})" if remarks else "")


def goal(figure: Json) -> str:
    target = figure["target"]
    if not target:
        return ""
    limit = f"{target['limit']:g}" + (" times" if figure["baselines"] else "")
    return f"at {'least' if target['at_least'] else 'most'} {limit}"


def verdict(figure: Json) -> str:
    target = figure["target"]
    if not target:
        return ""
    return ("met" if target["met"] else "MISSED") + ("" if target["clear"] else ", within noise")


def row_text(name: str, row: Json) -> str:
    lines = [f"== {name} ({row['seconds']:.0f} s)"]
    if "error" in row:
        lines.append(f"could not be measured: {row['error']}")
    for figure in row["figures"]:
        lines.append(figure["title"] + (f": {verdict(figure)} ({goal(figure)})"
                                        if figure["target"] else ""))
        lines.append(f"    {'rdmad':<30}{amount(figure['ours'], figure['unit'])}")
        for baseline, series in figure["baselines"].items():
            mark = "  <- judged" if figure["target"] and baseline == figure["best_baseline"] else ""
            lines.append(f"    {baseline:<30}{amount(series, figure['unit']):<36}"
                         f"ratio {ratio(figure, series)}{mark}")
        if figure["note"]:
            lines.append(f"    {figure['note']}")
    return "\n".join(lines) + "\n"


def totals(run: Json) -> str:
    met = [figure["target"]["met"] for row in run["rows"].values() for figure in row["figures"]
           if figure["target"]]
    broken = [name for name, row in run["rows"].items() if "error" in row]
    return (f"{sum(met)} targets met, {len(met) - sum(met)} missed"
            + (f". Not measured: {', '.join(broken)}" if broken else ""))


def table_line(figure: Json) -> str:
    def marked(text: str, name: str) -> str:
        return f"**{text}**" if name == figure["best_baseline"] and len(baselines) > 1 else text

    baselines = figure["baselines"]
    cells = [
        figure["title"] + (f"<br>*{figure['note']}*" if figure["note"] else ""),
        amount(figure["ours"], figure["unit"]),
        "<br>".join(f"{name}: {amount(series, figure['unit'])}"
                    for name, series in baselines.items()),
        "<br>".join(marked(ratio(figure, series), name) for name, series in baselines.items()),
        goal(figure),
        verdict(figure).replace("MISSED", "**missed**"),
    ]
    return "| " + " | ".join(cells) + " |"


def merge(runs: list[Json]) -> Json:
    """The rows of later runs replace those of earlier ones."""
    machines = {run["machine"] for run in runs}
    if len(machines) > 1:
        raise ValueError(f"the runs are from different machines: {'; '.join(sorted(machines))}")
    rows = {name: row for run in runs for name, row in run["rows"].items()}
    if broken := [name for name, row in rows.items() if "error" in row]:
        raise ValueError(f"these rows could not be measured: {', '.join(broken)}")
    return {"machine": machines.pop(), "rows": rows}


def with_table(page: str, run: Json, table: str, names: list[str]) -> str:
    """The page, with those rows in place of what stands between the table's two marks."""
    if missing := [name for name in names if name not in run["rows"]]:
        raise ValueError(f"the results lack these rows: {', '.join(missing)}")
    before, begin, rest = page.partition(BEGIN.format(table))
    _, end, after = rest.partition(END)
    if not (begin and end):
        raise ValueError(f"the page lacks the lines {BEGIN.format(table)} and {END}")
    rows = {name: run["rows"][name] for name in names}
    lines = [begin, "", f"Measured on {run['machine']}. {totals({'rows': rows})}.", "",
             "| Measure | rdmad | Baselines | Ratio | Target | Result |", "|---" * 6 + "|"]
    lines += [table_line(figure) for row in rows.values() for figure in row["figures"]]
    return before + "\n".join([*lines, "", END]) + after


def with_figures(page: str, run: Json, tables: dict[str, list[str]]) -> str:
    """A table is left as it is if the run has none of its rows."""
    for table, names in tables.items():
        if run["rows"].keys() & names:
            page = with_table(page, run, table, names)
    return page
