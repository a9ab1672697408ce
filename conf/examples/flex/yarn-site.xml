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
</configuration>
