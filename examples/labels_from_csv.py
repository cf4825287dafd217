"""Cross-validate from a CSV of "file" (relative to the CSV) and "label". Needs pandas."""

import pandas as pd
from _common import arguments, folds
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skcloud import GLCMFeatures

options = arguments(__doc__, "csv")
# As text, so that a file "007" or a class "NA" stays what it is.
table = pd.read_csv(
    options.csv, dtype=str, keep_default_na=False, na_values=[""], skipinitialspace=True
)
table = table.dropna(how="all")
if incomplete := table.index[table[["file", "label"]].isna().any(axis=1)].tolist():
    raise SystemExit(f"{options.csv}: rows {incomplete} lack a file or a label.")
X = table["file"].str.strip().map(lambda name: options.csv.parent / name)
y = table["label"].str.strip()

model = make_pipeline(
    GLCMFeatures((1, 2, 4), bands="all", aggregate="mean"), StandardScaler(), SVC(C=10)
)
print(f"accuracy {cross_val_score(model, X, y, cv=folds(X, y)).mean():.1%}")
