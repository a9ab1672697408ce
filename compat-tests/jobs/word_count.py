"""Counts words in a shuffle, using a shipped module, file and archive.

Arguments: the file for the answer, and optionally a marker file. With a marker,
the first task to create it kills its own executor, and the job waits for a new one.
"""

import os
import signal
import sys
import time
from pathlib import Path

from pyspark import SparkContext


def count_in_part(part):
    from shipped import words_of

    ignored = Path("ignored.txt").read_text().split()
    text = Path("corpus", "texts", f"{part}.txt").read_text()
    return [(word, 1) for word in words_of(text) if word not in ignored]


def kill_own_executor(marker):
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return
    process = os.getpid()
    while Path(f"/proc/{process}/comm").read_text().strip() != "java":
        stat = Path(f"/proc/{process}/stat").read_text()
        process = int(stat.rpartition(")")[2].split()[1])
    os.kill(process, signal.SIGKILL)


def executors(spark):
    names = spark._jsc.sc().getExecutorIds().mkString(" ")
    return set(names.split())


def await_executors(spark, wanted):
    deadline = time.monotonic() + 300
    while not wanted(executors(spark)):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the executors are {executors(spark)}")
        time.sleep(0.2)
    return executors(spark)


def main(answer, marker=None):
    spark = SparkContext()
    lines = []
    if marker:
        first = await_executors(spark, lambda now: len(now) == 2)
        spark.parallelize([marker], 1).foreach(kill_own_executor)
        second = await_executors(spark, lambda now: len(now) == 2 and now != first)
        lines.append(f"executors replaced: {len(second - first)}")
    pairs = spark.parallelize(range(4), 4).flatMap(count_in_part)
    counts = pairs.reduceByKey(lambda left, right: left + right, 3).collect()
    lines.append(" ".join(f"{word}={count}" for word, count in sorted(counts)))
    Path(answer).write_text("\n".join(lines))
    spark.stop()


main(*sys.argv[1:])
