from dataclasses import replace

import numpy as np
import pandas as pd

from dualflow.data.conditioning.recognised import Conditioning
from dualflow.data.time.clock import Season
from dualflow.data.time.durations import DAY
from dualflow.data.windows.lags import Lags
from dualflow.evaluation.metrics import Verdict
from dualflow.report.description import choices, provenance, weaknesses

LAST = "the last value"
VERDICT = Verdict("test", LAST, LAST, 4, 0.9, 1.0, 0.9, ["a"], [], ["a"], [], 0.9, 0.88)
TARGETS = pd.DataFrame(
    {
        "target": list("abcd"),
        "simple": [1.3, 1.005, 0.995, 0.5],
        "coverage": [0.9, 0.9, np.nan, 0.6],
        "caused": [True, False, True, False],
    }
)


def test_losses_ties_and_narrow_intervals_are_named():
    loses, ties, alone, narrow = weaknesses(VERDICT, TARGETS)
    assert loses == "It loses to the last value on 1 of 4 targets: a."
    assert ties == "It only ties with the last value on 1 of 4 targets: c."
    assert "no cause" in alone
    assert alone.endswith(": b.")
    assert "under 80%" in narrow and narrow.endswith(": d.")


def test_a_model_without_losses_names_its_smallest_gain():
    [line] = weaknesses(replace(VERDICT, loses_to_simple=[]), TARGETS[3:].assign(coverage=0.9))
    assert line.endswith("is 50%, for d.")


def test_a_lone_target_is_not_counted():
    assert weaknesses(VERDICT, TARGETS[:1]) == ["It loses to the last value on a."]


def test_what_was_chosen_found_and_set_aside_is_told(tank_run):
    model = tank_run.model
    assert choices(model)["Graph"] == "4 edges, as given"
    assert "chosen" not in choices(model)["Window"]

    settings = model.config.model.model_copy(update={"nfeat": "auto"})
    model = replace(
        model,
        config=model.config.model_copy(update={"model": settings}),
        task=replace(model.task, lags=Lags(12, 8, (20, 40), (Season(144, DAY, (1,)),))),
        provenance=replace(model.provenance, discovered=True, notes=["Flat: x.", "Shutdowns: y."]),
        conditioning=Conditioning(notes=("Shutdowns: y.",)),
    )
    assert choices(model) == {
        "Graph": "4 edges, discovered on the training rows",
        "Window": "12 readings, and means back to 40 rows (chosen on the validation rows)",
        "Seasons": "day (chosen on the validation rows)",
    }
    text = provenance(model, "the table")
    assert (text["aside"], text["notes"]) == (("Shutdowns: y.",), ["Flat: x."])
