<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- Count vcores as well as memory. -->
  <property>
    <name>yarn.scheduler.capacity.resource-calculator</name>
    <value>org.apache.hadoop.yarn.util.resource.DominantResourceCalculator</value>
  </property>

  <!-- Teams that lend their idle share are repaid when they come back. -->
  <property>
    <name>yarn.scheduler.capacity.root.ordering-policy</name>
    <value>mryarn</value>
  </property>

  <!-- A debt halves in this time. -->
  <property>
    <name>yarn.scheduler.capacity.root.ordering-policy.mryarn.half-life</name>
    <value>24h</value>
  </property>

  <!-- While it repays, a borrower keeps this fraction of its own share. -->
  <property>
    <name>yarn.scheduler.capacity.root.ordering-policy.mryarn.floor</name>
    <value>0.25</value>
  </property>

  <!-- Under this policy a percentage is a weight. Each queue may borrow the whole cluster. -->
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default,analytics,research</value>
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
    <name>yarn.scheduler.capacity.root.analytics.capacity</name>
    <value>40</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.analytics.user-limit-factor</name>
    <value>-1</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.research.capacity</name>
    <value>40</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.research.user-limit-factor</name>
    <value>-1</value>
  </property>

  <!-- The same among the users of one queue, with a shorter memory. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.ordering-policy</name>
    <value>mryarn</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.ordering-policy.mryarn.half-life</name>
    <value>4h</value>
  </property>
</configuration>
