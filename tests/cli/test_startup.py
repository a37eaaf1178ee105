from pathlib import Path

from tests.commands import python

PREDICT = """
import gc, sys
from graphmamba.predict import command
command()
print(gc.isenabled(), [x for x in ("torch._dynamo", "lightning", "torch_geometric", "matplotlib") if x in sys.modules])
"""


def test_predict_imports_nothing_slow_that_it_does_not_need(tmp_path):
    """``torch.compiler.disable`` imports ``torch._dynamo``. Use ``graphmamba.ops.uncompiled`` in its place."""
    samples = Path(__file__).parents[1] / "formats/2"
    words = f"run_dir={samples}/forecast", f"series={samples}/latest.csv", f"out={tmp_path}/out.csv"
    assert python("-c", PREDICT, *words).splitlines()[-1] == "True []"
