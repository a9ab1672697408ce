<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- The machine that runs the ResourceManager. -->
  <property>
    <name>yarn.resourcemanager.hostname</name>
    <value>localhost</value>
  </property>

  <!-- The queues are in fair-scheduler.xml, which is read again when it changes. -->
  <property>
    <name>yarn.resourcemanager.scheduler.class</name>
    <value>org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler</value>
  </property>

  <!-- Without this, the queues' access lists do not count. The default administrators are everyone. -->
  <property>
    <name>yarn.acl.enable</name>
    <value>true</value>
  </property>
  <property>
    <name>yarn.admin.acl</name>
    <value>yarn</value>
  </property>

  <!-- Applies to the queues that have a preemption timeout. -->
  <property>
    <name>yarn.scheduler.fair.preemption</name>
    <value>true</value>
  </property>
</configuration>
