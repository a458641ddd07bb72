import io
import json
import sys

import pytest

from dualflow.cli import main


def test_a_narrow_pipe_keeps_directions_and_names(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\n")
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(sys, "argv", ["dualflow", "--version"])
    with pytest.raises(SystemExit):
        main()
    print('Höhe → b ← c\n"流量 😀"', flush=True)
    edges, name = pipe.buffer.getvalue().decode("cp1252").splitlines()[-2:]
    assert (edges, json.loads(name)) == ("Höhe -> b <- c", "流量 😀")
