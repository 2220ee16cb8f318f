import os
import re
import subprocess
import sys

import pytest
from support import ROOT

MISSING_EXTRA = re.compile(
    r"^\S*MissingExtraError: .*|^ModuleNotFoundError: No module named "
    r"'(cvxpy|dask|distributed|gymnasium|matplotlib|pyspiel|stormpy)\b.*",
    re.MULTILINE,
)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_runs_from_any_directory(script, tmp_path):
    result = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env={**os.environ, "MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    if result.returncode and (missing := MISSING_EXTRA.search(result.stderr)):
        pytest.skip(missing.group())
    assert result.returncode == 0, result.stderr
    assert result.stdout or any(tmp_path.iterdir())
