<configuration>
  <property><name>fs.defaultFS</name><value>file:///</value></property>
  <property>
    <name>hadoop.user.group.static.mapping.overrides</name>
    <value>ann=eng;bob=eng,oncall;cat=sales;dan=guests;eve=sales,oncall;ops=admins;oozie=services</value>
  </property>
</configuration>
