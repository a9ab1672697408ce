package org.apache.hadoop.shaded.org.apache.zookeeper;

/**
 * An empty stand-in for an interface of ZooKeeper's, which Hadoop's shaded jar omits because its
 * name looks like a test's. Apache's ResourceManager cannot load its ZooKeeper client without it,
 * and calls none of its methods.
 */
public interface Testable {}
