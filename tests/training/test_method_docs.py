import re
import runpy
from pathlib import Path

from dcenode.training.phantom.cohort import write_cohort
from dcenode.training.phantom.protocol import TINY


def test_the_manuals_own_method_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/methods.md").read_text(encoding="utf-8")
    write_cohort(tmp_path, 8, 0, TINY)
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)
    (row,) = runpy.run_path("example.py")["results"].rows
    assert (row.method, row.scored.sum()) == ("patchiness", 13)
