"""The same results on a Spark cluster: Spark DataFrames in, Spark DataFrames out.

`reading` deals the users into groups, `census` takes the numbers that need all of them, and `search` finds
neighbors block by block. `mail` moves their arrays between tasks. `saved` scores with a model file.
"""

import os
import shutil
from importlib.util import find_spec

if not all(map(find_spec, ("pyspark", "pyarrow", "pandas"))):
    raise ImportError("lately.spark needs PySpark, so run pip install '.[spark]' in your clone of lately.")

from pyspark import TaskContext

_java = os.path.join(os.environ["JAVA_HOME"], "bin") if os.environ.get("JAVA_HOME") else None  # noqa: PTH118
# A task already runs under Java, and a Spark installation may name its own.
if not (shutil.which("java", path=_java) or TaskContext.get() or os.environ.get("SPARK_HOME")):
    raise ImportError("Spark needs Java, so install Java 17 or later and point JAVA_HOME at it.")

from lately.spark.jobs import neighbors, recommend  # noqa: E402
from lately.spark.saved import score  # noqa: E402

__all__ = ["neighbors", "recommend", "score"]
