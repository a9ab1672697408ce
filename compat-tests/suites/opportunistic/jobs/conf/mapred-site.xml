<configuration>
  <property><name>mapreduce.shuffle.port</name><value>0</value></property>
</configuration>
