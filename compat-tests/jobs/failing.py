"""Fails in the driver, once it has registered with the ResourceManager."""

from pyspark import SparkContext

SparkContext()
raise ValueError("the input has no such column")
