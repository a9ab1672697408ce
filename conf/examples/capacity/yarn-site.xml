<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- The machine that runs the ResourceManager. -->
  <property>
    <name>yarn.resourcemanager.hostname</name>
    <value>localhost</value>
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

  <!-- A queue gets its guarantee back from those that borrowed it. -->
  <property>
    <name>yarn.resourcemanager.scheduler.monitor.enable</name>
    <value>true</value>
  </property>
</configuration>
