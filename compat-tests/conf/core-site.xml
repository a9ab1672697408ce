<configuration>
  <property><name>fs.defaultFS</name><value>@DEFAULT_FS@</value></property>
</configuration>
