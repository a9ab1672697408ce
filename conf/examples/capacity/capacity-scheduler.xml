<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- Count vcores as well as memory. -->
  <property>
    <name>yarn.scheduler.capacity.resource-calculator</name>
    <value>org.apache.hadoop.yarn.util.resource.DominantResourceCalculator</value>
  </property>

  <!-- A right on the root holds everywhere, so the root grants none: one space is nobody. -->
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default,production,people</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.acl_submit_applications</name>
    <value> </value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.acl_administer_queue</name>
    <value> </value>
  </property>

  <!-- Open to all. One user may borrow up to the maximum. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>20</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.maximum-capacity</name>
    <value>60</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.user-limit-factor</name>
    <value>3</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.ordering-policy</name>
    <value>fair</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.acl_submit_applications</name>
    <value>*</value>
  </property>

  <!-- For the user etl and the group ops. Percentages are of the parent. -->
  <property>
    <name>yarn.scheduler.capacity.root.production.capacity</name>
    <value>60</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.acl_submit_applications</name>
    <value>etl ops</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.queues</name>
    <value>batch,streaming</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.batch.capacity</name>
    <value>75</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.batch.user-limit-factor</name>
    <value>-1</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.streaming.capacity</name>
    <value>25</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.streaming.maximum-capacity</name>
    <value>15</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.streaming.disable_preemption</name>
    <value>true</value>
  </property>

  <!-- Each member of the group analysts gets a queue of their own. -->
  <property>
    <name>yarn.scheduler.capacity.root.people.capacity</name>
    <value>20</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.people.acl_submit_applications</name>
    <value> analysts</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.people.auto-queue-creation-v2.enabled</name>
    <value>true</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.people.auto-queue-creation-v2.leaf-template.maximum-capacity</name>
    <value>40</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.people.auto-queue-creation-v2.leaf-template.max-parallel-apps</name>
    <value>5</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.queue-mappings</name>
    <value>u:etl:batch,g:analysts:root.people.%user</value>
  </property>
</configuration>
