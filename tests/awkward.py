"""Tables whose names and levels try to break out of SQL, HTML and Parquet."""

import numpy as np
import pandas as pd
from support import people

NAME = "a.b `c` \"d\" 'e' <img src=x>"
LEVELS = ["it's", "back\\", "${env:HOME}", "<script>alert(1)</script>", "É; --", "7", "x\ny"]


def awkward(rows=400, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    frame = people(rows, seed).drop(columns="id").assign(**{NAME: rng.choice(LEVELS, rows)})
    frame["joined"] = pd.to_datetime(frame.joined).dt.date
    frame["v"], frame["o"] = list(rng.normal(size=(rows, 2))), rng.normal(size=rows)
    frame.loc[:2, "plan"] = ["rare", "rarer", " PRO "]
    return frame if classes == 2 else frame.assign(label=rng.choice(["a", "b", "c"], rows))


def drifted(frame):
    frame = frame.copy()
    frame.loc[3:5, "plan"] = ["unseen", "Plus", ""]
    return frame


CASES = [(2, {"offset": "o", "min_count": 3}), (3, {}), (3, {"multiclass": "ovr", "l1_ratio": 1, "c": 0.5})]
