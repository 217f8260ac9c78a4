"""Tests the benchmark driver's statistics and reports on made-up samples. Prints TAP."""

import traceback
from xml.etree import ElementTree

from driver import plot, report
from driver.figures import Figure, Target, median_interval

PAGE = f"before\n{report.BEGIN.format('all')}\nstale\n{report.END}\nafter\n"


def run_of(machine="here", **figures):
    return {"machine": machine, "rows": {name: {"seconds": 1, "figures": [figure.as_json()]}
                                         for name, figure in figures.items()}}


def refusal(function, *arguments):
    try:
        function(*arguments)
    except ValueError as error:
        return str(error)
    raise AssertionError("it was not refused")


def test_the_fastest_baseline_is_the_one_judged():
    baselines = {"small": [10], "large": [20]}
    time = Figure("", "ms", [16], Target(1.5), baselines).as_json()
    assert (time["best_baseline"], time["target"]["met"]) == ("small", False)
    rate = Figure("", "MB/s", [16], Target(0.97, at_least=True), baselines).as_json()
    assert (rate["best_baseline"], rate["target"]["met"]) == ("large", False)
    assert [series["ratio"] for series in rate["baselines"].values()] == [1.6, 0.8]


def test_ratios_pair_the_rounds_only_when_both_ran_in_each():
    figure = Figure("", "", [2, 20, 200], None, {"each": [1, 10, 100], "once": [4]})
    assert (figure.ratios("each"), figure.ratios("once")) == ([2, 2, 2], [0.5, 5, 50])


def test_a_baseline_that_ran_now_and_then_is_held_against_ours_of_that_time():
    figure = Figure("", "", [2, 20, 200], None, {"twice": [1, 50]}, beside={"twice": [2, 200]})
    assert figure.ratios("twice") == [2, 4]


def test_the_interval_of_a_median_has_the_ranks_of_the_sign_test():
    assert [median_interval(list(range(count, 0, -1))) for count in (1, 5, 8, 9, 20, 100)] == [
        (1, 1), (1, 5), (1, 8), (2, 8), (6, 15), (40, 61)]


def test_many_rounds_settle_what_single_ones_leave_open():
    def verdict(repeats):
        ours = [0.8, 1, 1.01, 1.02, 1.3] * repeats
        return report.verdict(Figure("", "", ours, Target(1.03), {"": [1] * len(ours)}).as_json())

    assert (verdict(1), verdict(20)) == ("met, within noise", "met")


def test_noise_against_any_baseline_clouds_a_pass_but_not_a_miss():
    def verdict(steady):
        baselines = {"steady": [steady] * 12, "noisy": [0.8] * 5 + [1.01] * 7}
        return report.verdict(Figure("", "", [1] * 12, Target(1.03), baselines).as_json())

    assert (verdict(1), verdict(0.9)) == ("met, within noise", "MISSED")


def test_a_limit_is_met_up_to_its_value_and_noise_is_named():
    def verdict(samples):
        return report.verdict(Figure("", "", samples, Target(4)).as_json())

    assert [verdict(samples) for samples in ([4], [4.01], [1, 4, 9], [1, 5, 9])] == [
        "met", "MISSED", "met, within noise", "MISSED, within noise"]


def test_numbers_have_three_digits_and_no_exponent():
    assert [report.number(value) for value in (0, 120, 0.00012345, 9.876, 123456.7, -1.5)] == [
        "0", "120", "0.000123", "9.88", "123,457", "-1.50"]


def test_the_page_gets_the_latest_of_each_row_and_keeps_its_prose():
    run = report.merge([run_of(one=Figure("Old", "", [1]), two=Figure("Kept", "", [7], Target(5))),
                        run_of(one=Figure("New", "ms", [1, 2, 3], Target(1.5), {"bare": [2]}))])
    page = report.with_figures(PAGE, run, {"all": ["one", "two"]})
    assert page.startswith("before\n") and page.endswith("after\n")
    assert "stale" not in page and "Old" not in page and "1 targets met, 1 missed" in page
    assert ("| New | 2 ms (1.50 to 2.50) | bare: 2 ms | 1 (0.500 to 1.50; only 3) "
            "| at most 1.5 times | met |") in page
    assert "| Kept | 7 |  |  | at most 5 | **missed** |" in page
    assert report.with_figures(page, run, {"all": ["one", "two"]}) == page


def test_each_table_has_its_own_rows_and_is_kept_by_a_run_without_them():
    tables = {"all": ["one"], "more": ["two"]}
    page = PAGE + PAGE.replace("all", "more")
    two = run_of(two=Figure("Second", "", [7], Target(5)))
    only_second = report.with_figures(page, two, tables)
    assert only_second.startswith(PAGE) and only_second.count("stale") == 1
    both = report.merge([two, run_of(one=Figure("First", "", [1], Target(5)))])
    first, second, _ = report.with_figures(page, both, tables).split(report.END)
    assert "First" in first and "1 targets met, 0 missed" in first
    assert "Second" in second and "0 targets met, 1 missed" in second


def test_results_that_would_mislead_are_not_published():
    run = run_of(one=Figure("", "", [1]))
    assert "different machines" in refusal(report.merge, [run, run_of("there")])
    assert "lack these rows: two" in refusal(report.with_figures, PAGE, run,
                                             {"all": ["one", "two"]})
    assert "lacks the lines" in refusal(report.with_figures, "no marks", run, {"all": ["one"]})
    run["rows"]["one"]["error"] = "the guest died"
    assert "could not be measured: one" in refusal(report.merge, [run])
    assert "the guest died" in report.row_text("one", run["rows"]["one"])


def test_the_plot_puts_each_point_where_its_axes_say():
    picture = ElementTree.fromstring(plot.svg(
        {"curves": {"a <name>": [(0, 8), (5, 0), (10, 4)]}, "outage": [4, 6]}))
    line = picture.find("{*}polyline").get("points")
    assert line == "56.0,36.0 380.0,256.0 704.0,146.0"
    labels = {label.text: label.get("x") for label in picture.findall("{*}text")}
    assert labels["10"] == "704.0" and "a <name>" in labels


if __name__ == "__main__":
    tests = [test for name, test in list(globals().items()) if name.startswith("test_")]
    print(f"1..{len(tests)}")
    for number, test in enumerate(tests, 1):
        try:
            test()
            print(f"ok {number} - {test.__name__}")
        except Exception:
            traceback.print_exc()
            print(f"not ok {number} - {test.__name__}")
