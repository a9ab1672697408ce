//! Real Hadoop and Spark clients against Spinnery and against Apache YARN.
