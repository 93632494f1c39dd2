"""The Spark example, on executors in processes of their own, gives the command's result."""

import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pyspark
import pytest

from bulk.transcripts import BAD, parsed, run
from generate import Inputs

pytestmark = [pytest.mark.packages, pytest.mark.java]

EXAMPLE = Path(__file__).parents[2] / "examples" / "bulk" / "spark.py"
SPARK = Path(pyspark.__file__).parent


def test_executors_agree_with_the_command(tmp_path):
    chats = [json.dumps(BAD if seed % 100 == 7 else Inputs(seed).history()) for seed in range(600)]
    rows = pl.DataFrame({"chat": [*chats, None]}).with_row_index("id").cast({"id": pl.Int64})
    (tmp_path / "in").mkdir()
    for number, part in enumerate(rows.iter_slices(160)):
        part.write_parquet(tmp_path / "in" / f"{number}.parquet")
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.local.dir": tmp_path,
        "spark.sql.execution.arrow.maxRecordsPerBatch": 50,
    }
    environment = {
        "SPARK_HOME": str(SPARK),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": sys.executable,
    }
    command = [SPARK / "bin" / "spark-submit", "--master", "local-cluster[2,1,1024]"]
    command += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    subprocess.run(
        [*command, EXAMPLE, "in", "out"], env=os.environ | environment, cwd=tmp_path, check=True, timeout=600
    )

    written = pl.read_parquet(tmp_path / "out" / "*.parquet").sort("id")
    expected = run("convert", "--rejects", tmp_path / "rejects", input="\n".join(chats).encode()).stdout
    assert written["model"].drop_nulls().to_list() == expected.decode().split("\n")[:-1]
    rejects = parsed((tmp_path / "rejects").read_bytes())
    assert written.drop_nulls("error").select("id", "error").rows() == [
        (reject["line"] - 1, f"{reject['path']}: {reject['reason']}") for reject in rejects
    ]
    assert {reject["line"] - 1 for reject in rejects} >= set(range(7, 600, 100))
    assert written["model"].count() > 400
    assert written.row(-1) == (600, None, None, None)
