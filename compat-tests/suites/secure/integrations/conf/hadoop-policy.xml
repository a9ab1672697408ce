<configuration>
  <property><name>security.applicationclient.protocol.acl.blocked</name><value>nobody suspended</value></property>
</configuration>
