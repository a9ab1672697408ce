<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- The machine that runs the ResourceManager. -->
  <property>
    <name>yarn.resourcemanager.hostname</name>
    <value>localhost</value>
  </property>
</configuration>
