<configuration>
  <property><name>yarn.scheduler.capacity.root.queues</name><value>default</value></property>
  <property><name>yarn.scheduler.capacity.root.default.capacity</name><value>100</value></property>
  <property><name>yarn.scheduler.capacity.maximum-am-resource-percent</name><value>1</value></property>
  <!-- By default everyone administers the queue, and so may kill its applications. -->
  <property><name>yarn.scheduler.capacity.root.acl_administer_queue</name><value>yarn</value></property>
</configuration>
