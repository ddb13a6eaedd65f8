"""in_process.py FILE prints the seconds that each estimator takes to fit UCI's Bank Marketing."""

import json
import statistics
import sys
import timeit

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from streamsplit.sklearn import ExactTreeClassifier

rows = pd.read_csv(sys.argv[1], sep=";")
y = rows.pop("y")
# scikit-learn takes no text. Making a column of each category is not counted in its time.
dummies = pd.get_dummies(rows)
fits = {
    "streamsplit": lambda: ExactTreeClassifier(max_depth=4).fit(rows, y),
    "scikit-learn": lambda: DecisionTreeClassifier(criterion="entropy", max_depth=4).fit(
        dummies, y
    ),
}
times = {name: [] for name in fits}
for _ in range(21):
    for name, fit in fits.items():
        times[name].append(timeit.timeit(fit, number=1))
print(json.dumps({name: statistics.median(own) for name, own in times.items()}))
