"""Every question that a run answers, as the format-2 fixtures were asked them."""

from pathlib import Path

import pandas as pd

FORMAT_2 = Path(__file__).parents[1] / "fixtures" / "format2"
CASES = ["seasons", "late", "habits", "discovered", "gat"]
KEPT_ROWS = 60  # of each answer, from its end


def read_series(case):
    return pd.read_csv(FORMAT_2 / case / "series.csv", index_col=0, parse_dates=True)


def with_fault(series):
    """The series with a step in `river` over its last 25 rows."""
    faulty = series.copy()
    faulty.loc[faulty.index[-25:], "river"] += 8 * series["river"].std()
    return faulty


def answers(run, series):
    """The last rows of the answer to each question, by the question's name."""
    faulty = with_fault(series)
    past = str(series.index[-40])
    tables = {
        "predict": run.predict(series),
        "latest": run.predict(series, latest=True),
        "short_history": run.predict(series.tail(20), latest=True),
        "evaluate": run.evaluate(series),
        "explain": run.explain(run.targets[0], past, series),
        "attention": run.attention(series),
        "contributions": run.contributions(series),
        "check_graph": run.check_graph(series),
        "what_if": run.what_if(shift={"rain": 1}, steps=5, series=series.tail(50)),
        "what_if_past": run.what_if({"rain": 1}, past, 5, series),
        "monitor": run.monitor(faulty),
        "alarms": run.alarms(faulty),
        "root_cause": run.root_cause(faulty, start=str(series.index[-25])),
    }
    return {name: table.tail(KEPT_ROWS) for name, table in tables.items()}
