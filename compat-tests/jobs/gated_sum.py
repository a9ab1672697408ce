"""Sums squares in a shuffle whose last stage waits at a gate, so that a case can act meanwhile.

Arguments: a directory, and the number of executors to wait for. Each waiting task leaves a file
in the directory. The job ends once the directory has a file `open`, and writes `answer` there.
"""

import sys
import time
from pathlib import Path

from pyspark import SparkContext, TaskContext


def wait_until(condition):
    deadline = time.monotonic() + 480
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("nothing happened for eight minutes")
        time.sleep(0.2)


def main(directory, executors):
    def at_the_gate(pairs):
        Path(directory, f"waiting-{TaskContext.get().partitionId()}").touch()
        wait_until(Path(directory, "open").exists)
        return pairs

    spark = SparkContext()
    wait_until(lambda: spark._jsc.sc().getExecutorIds().size() == executors)
    squares = spark.parallelize(range(1000), executors).map(lambda n: (n % 3, n * n))
    sums = squares.reduceByKey(lambda left, right: left + right, executors)
    answer = sorted(sums.mapPartitions(at_the_gate).collect())
    Path(directory, "answer").write_text(str(answer))
    spark.stop()


main(sys.argv[1], int(sys.argv[2]))
