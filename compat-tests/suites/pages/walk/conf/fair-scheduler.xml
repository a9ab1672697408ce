<allocations>
  <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
  <queue name="root">
    <schedulingPolicy candidates="qknober:0.5" epoch="2s">flex</schedulingPolicy>
    <aclAdministerApps> </aclAdministerApps>
    <queue name="default"/>
    <queue name="etl">
      <maxResources>512 mb, 8 vcores</maxResources>
      <schedulingPolicy>mryarn</schedulingPolicy>
    </queue>
    <queue name="closed">
      <maxRunningApps>0</maxRunningApps>
    </queue>
  </queue>
</allocations>
