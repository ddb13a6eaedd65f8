"""Each public data set's target, and how pandas reads it."""

PUBLIC_DATA = {
    "bank.csv": ("y", {"sep": ";"}),
    "telco.csv": ("Churn", {"na_values": " "}),
    "german.data": ("20", {"sep": " ", "names": list(map(str, range(21)))}),
}
