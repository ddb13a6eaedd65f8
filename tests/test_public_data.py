"""Figures from scikit-learn, WEKA and textbooks, on public data sets."""

import json

import pytest

import streamsplit as ss


@pytest.mark.parametrize("strategy", ["prune", "full"])
def test_titanic_fare(shared, engine, strategy):
    def best(criterion):
        options = {"missing": "drop", "engine": engine, "strategy": strategy}
        return ss.best_split(
            shared / "titanic3.csv", "fare", "survived", criterion=criterion, **options
        )

    for criterion, gain in (("entropy", 0.058636561), ("gini", 0.037884014)):
        split = best(criterion)
        assert (split.threshold, split.gain) == (
            pytest.approx(15.1729, abs=1e-4),
            pytest.approx(gain, abs=1e-9),
        )
        assert [branch.counts for branch in split.branches] == [[510, 170], [298, 330]]
    assert best("misclassification").threshold == pytest.approx(50.9875, abs=1e-4)


def test_titanic_curve(shared):
    curve = ss.gain_curve(
        shared / "titanic3.csv", "fare", "survived", missing="drop", criterion="misclassification"
    )
    assert len(curve) == 280
    tied = [point.threshold for point in curve if point.gain == curve.best.gain]
    assert tied == pytest.approx([50.9875, 51.93125, 52.2771], abs=1e-4)


def test_titanic_impurity(shared):
    table = ss.impurity_table(
        shared / "titanic3.csv",
        "survived",
        ["sex", "pclass"],
        unit="nats",
        where="fare IS NOT NULL",
    )
    expected = [0.1507920, 0.3531694, 0.6929757, 0.6415529, 0.4160585, 0.4269166]
    assert [entry.entropy for entry in table] == pytest.approx(expected, abs=1e-7)
    assert (table[0].misclassification, table[0].gini) == pytest.approx(
        (0.03472222, 0.06703318), abs=1e-8
    )


@pytest.fixture(scope="module")
def answers(shared):
    """Yields each answer of a method, with a function that puts our question to the same data."""
    known = json.loads((shared / "answers.json").read_text())

    def of(method):
        for answer in known["answers"]:
            if answer["method"].startswith(method):
                about = known["datasets"][answer["dataset"]]
                names = [answer["feature"], about["label"]]
                if not about["header"]:
                    names = [f"c{about['columns'].index(name) + 1}" for name in names]
                options = {"no_header": not about["header"], "na": about["missing"]}
                yield answer, (shared / answer["dataset"], *names), options

    return of


@pytest.mark.slow
def test_scikit_learn(answers):
    checked = list(answers("DecisionTreeClassifier"))
    for answer, arguments, options in checked:
        split = ss.best_split(*arguments, criterion=answer["criterion"], missing="drop", **options)
        assert (split.gain, split.rows) == (pytest.approx(answer["gain"], abs=1e-12), answer["n"])
        if answer["tied_best_splits"] == 1:
            assert split.branches[0].rows == answer["n_left"]
            assert (split.lower, split.upper) == pytest.approx(
                (answer["left_max"], answer["right_min"])
            )
    assert len(checked) == 62


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "criterion"), [("InfoGain", "entropy"), ("GainRatio", "gain-ratio")]
)
def test_weka_attribute_scores(answers, method, criterion):
    compared = 0
    for answer, arguments, options in answers(method):
        split = ss.best_split(*arguments, criterion=criterion, multiway=True, **options)
        if split.kind == "multiway" and split.missing != "own":
            assert split.score == pytest.approx(answer["value"], abs=1e-9)
            compared += 1
    assert compared == 31


@pytest.mark.slow
def test_weka_cut_points(answers):
    checked = list(answers("Discretize"))
    for answer, arguments, options in checked:
        assert ss.find_bins(*arguments, **options).cuts == pytest.approx(answer["cut_points"]), (
            answer
        )
    assert len(checked) == 31


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "rows", "columns", "numbers"),
    [
        ("titanic3.csv", "survived", 1309, 8, 4),
        ("bank.csv", "y", 4521, 17, 7),
        ("winequality-red.csv", "quality", 1599, 12, 11),
        ("breast-cancer-wisconsin.data", "c11", 699, 11, 10),
        ("agaricus-lepiota.data", "c1", 8124, 23, 0),
        ("adult.data", "c15", 32561, 15, 6),
        ("german.data", "c21", 1000, 21, 7),
    ],
)
def test_every_file_reads_with_at_most_no_header(shared, name, target, rows, columns, numbers):
    ranked = ss.rank_features(shared / name, target, no_header=name.endswith(".data"))
    assert [split.rows for split in ranked] == [rows] * (columns - 1)
    assert sum(split.kind == "threshold" for split in ranked) == numbers
    assert all(str(label) == str(label).strip() for label in ranked[0].classes)
