"""Sums squares in a shuffle whose last stage waits at a gate, so that it can be preempted there.

Arguments: a folder, and the number of executors to wait for. Each waiting task leaves a file
in the folder. The job ends once the folder has a file `open`, and writes `answer` there.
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


def main(folder, executors):
    def at_the_gate(pairs):
        Path(folder, f"waiting-{TaskContext.get().partitionId()}").touch()
        wait_until(Path(folder, "open").exists)
        return pairs

    spark = SparkContext()
    wait_until(lambda: spark._jsc.sc().getExecutorIds().size() == executors)
    squares = spark.parallelize(range(1000), executors).map(lambda n: (n % 3, n * n))
    sums = squares.reduceByKey(lambda left, right: left + right, executors)
    answer = sorted(sums.mapPartitions(at_the_gate).collect())
    Path(folder, "answer").write_text(str(answer))
    spark.stop()


main(sys.argv[1], int(sys.argv[2]))
