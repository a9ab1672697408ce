<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- Packing needs more than one resource to be counted. -->
  <property>
    <name>yarn.scheduler.capacity.resource-calculator</name>
    <value>org.apache.hadoop.yarn.util.resource.DominantResourceCalculator</value>
  </property>

  <!-- Each queue is sure of three quarters of its DRF share. The rest goes to what fits best. -->
  <property>
    <name>yarn.scheduler.capacity.root.ordering-policy</name>
    <value>qknober</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.ordering-policy.qknober.knob</name>
    <value>0.75</value>
  </property>

  <!-- Under this policy a percentage is a weight. Each queue may borrow the whole cluster. -->
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default,compute,memory</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>20</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.user-limit-factor</name>
    <value>-1</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.compute.capacity</name>
    <value>40</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.compute.user-limit-factor</name>
    <value>-1</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.memory.capacity</name>
    <value>40</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.memory.user-limit-factor</name>
    <value>-1</value>
  </property>
</configuration>
