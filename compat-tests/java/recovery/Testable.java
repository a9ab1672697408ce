package org.apache.hadoop.shaded.org.apache.zookeeper;

/**
 * Hadoop's shaded jar leaves out this interface of ZooKeeper's for its name. Apache's
 * ResourceManager cannot load its ZooKeeper client without it, and calls none of its methods.
 */
public interface Testable {}
