<?xml version="1.0" encoding="UTF-8"?>
<!-- The queues. After a change, run: systemctl reload spinnery-resourcemanager -->
<configuration>
  <!-- Their names, with commas between. Their capacities are percentages that add up to 100. -->
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>100</value>
  </property>

  <!-- The fraction of a queue that ApplicationMasters may hold. -->
  <property>
    <name>yarn.scheduler.capacity.maximum-am-resource-percent</name>
    <value>0.5</value>
  </property>

  <!-- The default calculator counts memory alone, and gives every container one vcore. -->
  <property>
    <name>yarn.scheduler.capacity.resource-calculator</name>
    <value>org.apache.hadoop.yarn.util.resource.DominantResourceCalculator</value>
  </property>
</configuration>
