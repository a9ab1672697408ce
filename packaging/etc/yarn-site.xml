<?xml version="1.0" encoding="UTF-8"?>
<!-- A cluster of this one host, which no other can reach. After a change, run: spinnery check -->
<configuration>
  <!-- For more than one host, put the ResourceManager's name here and remove the next property.
       Whoever can reach its ports can run jobs. -->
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

  <!-- Containers' files and logs: one directory per disk. Name the same ones in
       container-executor.cfg. -->
  <property>
    <name>yarn.nodemanager.local-dirs</name>
    <value>/var/lib/spinnery/local</value>
  </property>
  <property>
    <name>yarn.nodemanager.log-dirs</name>
    <value>/var/log/spinnery/containers</value>
  </property>

  <!-- The hosts to take out of the cluster. -->
  <property>
    <name>yarn.resourcemanager.nodes.exclude-path</name>
    <value>/etc/spinnery/yarn.exclude</value>
  </property>

  <!-- With these, jobs go on through a restart of either daemon. -->
  <property>
    <name>spinnery.resourcemanager.store.dir</name>
    <value>/var/lib/spinnery/resourcemanager</value>
  </property>
  <property>
    <name>yarn.nodemanager.recovery.dir</name>
    <value>/var/lib/spinnery/nodemanager</value>
  </property>
  <property>
    <name>yarn.nodemanager.recovery.supervised</name>
    <value>true</value>
  </property>
  <property>
    <name>yarn.nodemanager.address</name>
    <value>${yarn.nodemanager.hostname}:8041</value>
  </property>

  <!-- All jobs run as yarnjob, who can touch none of the daemons' files. -->
  <property>
    <name>yarn.nodemanager.container-executor.class</name>
    <value>org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor</value>
  </property>
  <property>
    <name>yarn.nodemanager.linux-container-executor.group</name>
    <value>yarn-executor</value>
  </property>
  <property>
    <name>yarn.nodemanager.linux-container-executor.nonsecure-mode.local-user</name>
    <value>yarnjob</value>
  </property>

  <!-- Set the first two to true, to have the kernel hold each container to its size. -->
  <property>
    <name>yarn.nodemanager.resource.cpu.enabled</name>
    <value>false</value>
  </property>
  <property>
    <name>yarn.nodemanager.resource.memory.enabled</name>
    <value>false</value>
  </property>
  <property>
    <name>yarn.nodemanager.linux-container-executor.cgroups.mount</name>
    <value>true</value>
  </property>

  <!-- For Kerberos, set hadoop.security.authentication in core-site.xml, and these. Each keytab must
       belong to yarn with mode 400. Jobs then run as their submitters, so lower
       min.user.id in container-executor.cfg.
  <property>
    <name>yarn.resourcemanager.principal</name>
    <value>rm/_HOST@EXAMPLE.COM</value>
  </property>
  <property>
    <name>yarn.resourcemanager.keytab</name>
    <value>/etc/security/keytabs/rm.service.keytab</value>
  </property>
  <property>
    <name>yarn.nodemanager.principal</name>
    <value>nm/_HOST@EXAMPLE.COM</value>
  </property>
  <property>
    <name>yarn.nodemanager.keytab</name>
    <value>/etc/security/keytabs/nm.service.keytab</value>
  </property>
  -->
</configuration>
