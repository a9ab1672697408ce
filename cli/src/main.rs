//! A replacement for Apache Hadoop YARN.

fn main() {}
