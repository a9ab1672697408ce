<configuration>
  <property><name>yarn.scheduler.capacity.maximum-am-resource-percent</name><value>0.5</value></property>
  <property><name>yarn.scheduler.capacity.schedule-asynchronously.enable</name><value>false</value></property>
  <property><name>yarn.scheduler.capacity.root.queues</name><value>default,eng</value></property>
  <property><name>yarn.scheduler.capacity.root.acl_administer_queue</name><value>ops</value></property>
  <property><name>yarn.scheduler.capacity.root.acl_submit_applications</name><value>ops</value></property>
  <property><name>yarn.scheduler.capacity.root.default.capacity</name><value>75</value></property>
  <property><name>yarn.scheduler.capacity.root.default.acl_submit_applications</name><value>*</value></property>
  <property><name>yarn.scheduler.capacity.root.default.accessible-node-labels</name><value> </value></property>
  <property><name>yarn.scheduler.capacity.root.eng.capacity</name><value>25</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.maximum-capacity</name><value>50</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.acl_submit_applications</name><value>alice,carol eng</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.accessible-node-labels</name><value>gpu</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.accessible-node-labels.gpu.capacity</name><value>100</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.queues</name><value>adhoc,etl</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.adhoc.capacity</name><value>1w</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.adhoc.accessible-node-labels</name><value> </value></property>
  <property><name>yarn.scheduler.capacity.root.eng.etl.capacity</name><value>3w</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.etl.accessible-node-labels.gpu.capacity</name><value>1w</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.etl.ordering-policy</name><value>fair</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.etl.user-limit-factor</name><value>2</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.etl.default-application-priority</name><value>1</value></property>
  <property><name>yarn.scheduler.capacity.root.eng.etl.maximum-application-lifetime</name><value>86400</value></property>
</configuration>
