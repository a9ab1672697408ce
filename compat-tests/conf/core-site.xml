<configuration>
  <property><name>fs.defaultFS</name><value>file:///</value></property>
</configuration>
