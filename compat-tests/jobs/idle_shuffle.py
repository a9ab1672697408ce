"""Counts words on HDFS, and reads the shuffle again once every executor has been given back.

Arguments: the input, the output, and a local directory. Each run of a map task leaves a file there.
With no executor left, the job writes `idle` there, and goes on once there is a file `open`.
"""

import sys
import tempfile
import time
from operator import add
from pathlib import Path

from pyspark import SparkContext


def wait_until(condition):
    deadline = time.monotonic() + 480
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("nothing happened for eight minutes")
        time.sleep(0.2)


def main(source, target, directory):
    def words(lines):
        tempfile.mkstemp(prefix="map-", dir=directory)
        return ((word, 1) for line in lines for word in line.split())

    spark = SparkContext()
    counts = spark.textFile(source, 1).mapPartitions(words).reduceByKey(add, 2)
    counts.count()
    wait_until(lambda: spark._jsc.sc().getExecutorIds().isEmpty())
    Path(directory, "idle").touch()
    wait_until(Path(directory, "open").exists)
    counts.map(lambda pair: f"{pair[0]}={pair[1]}").saveAsTextFile(target)
    spark.stop()


main(*sys.argv[1:])
