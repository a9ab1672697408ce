<?xml version="1.0" encoding="UTF-8"?>
<!-- One ResourceManager, and NodeManagers of 8 GB and 4 cores. Use this file on every host. -->
<configuration>
  <!-- For more than one host, put the ResourceManager's name here and remove the next property. -->
  <property>
    <name>yarn.resourcemanager.hostname</name>
    <value>localhost</value>
  </property>
  <property>
    <name>yarn.nodemanager.hostname</name>
    <value>localhost</value>
  </property>

  <!-- What each node offers to containers. Leave some memory for the operating system. -->
  <property>
    <name>yarn.nodemanager.resource.memory-mb</name>
    <value>8192</value>
  </property>
  <property>
    <name>yarn.nodemanager.resource.cpu-vcores</name>
    <value>4</value>
  </property>

  <!-- Requests are rounded up to a multiple of this. -->
  <property>
    <name>yarn.scheduler.minimum-allocation-mb</name>
    <value>512</value>
  </property>

  <!-- Containers' files and logs. Name one directory per disk, separated by commas. -->
  <property>
    <name>yarn.nodemanager.local-dirs</name>
    <value>${user.home}/spinnery/local</value>
  </property>
  <property>
    <name>yarn.nodemanager.log-dirs</name>
    <value>${user.home}/spinnery/logs</value>
  </property>
</configuration>
