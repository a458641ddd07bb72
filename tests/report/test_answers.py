import numpy as np
import pandas as pd

from dualflow.report.answers import MOST_POINTS, write_root_cause, write_what_if


def test_what_if_puts_held_nodes_first_and_thins_long_answers(tmp_path, page_data):
    time = np.arange(5000)
    frame = pd.concat(
        pd.DataFrame({"time": time, "node": node, "actual": np.sin(time)}).assign(
            counterfactual=np.sin(time) + shift
        )
        for node, shift in {"slight": 0.1, "strong": -2, "valve": 0}.items()
    )
    frame.attrs.update(
        notes=["Mind the <gap>."], held={"valve": 1.5}, by_effect=["strong", "slight"]
    )
    write_what_if(frame, {"strong": "bar"}, tmp_path / "page.html")
    panels = page_data(tmp_path / "page.html")["panels"]
    assert [panel["name"] for panel in panels] == ["valve", "strong", "slight"]
    assert panels[1]["about"] == "largest change -2 bar"
    assert len(panels[1]["x"]) <= MOST_POINTS
    np.testing.assert_allclose(panels[1]["lines"][1]["y"], np.sin(panels[1]["x"]) - 2)
    text = (tmp_path / "page.html").read_text("utf-8")
    assert "Mind the &lt;gap&gt;." in text
    assert "5,000 rows are thinned" in text


def test_root_cause_marks_each_onset(tmp_path, page_data):
    times = pd.date_range("2024-03-01", periods=4, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame(
        {"rank": [1, 2, 3], "node": list("bac"), "score": [9.0, 1, 0], "onset": times[[2] * 3]}
    )
    frame.loc[1:, "onset"] = pd.NaT
    evidence = pd.DataFrame({"a": [0.0, 1, 0, 1], "b": [0.0, 0, 9, 8]}, times)
    frame.attrs.update(notes=["Suspects: b."], evidence=evidence)
    write_root_cause(frame, tmp_path / "page.html")
    first, second = page_data(tmp_path / "page.html")["panels"]
    assert (first["name"], second["name"], second["marks"]) == ("b", "a", [])
    assert pd.to_datetime(first["marks"], unit="ms").tolist() == [pd.Timestamp("2024-03-01 02:00")]
