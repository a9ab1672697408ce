<allocations>
  <queue name="batch">
    <weight>2.5</weight>
    <queue name="nightly">
      <weight>0.5</weight>
      <minResources>1024 mb, 2 vcores</minResources>
      <maxResources>4096 mb, 1024 vcores</maxResources>
      <maxRunningApps>7</maxRunningApps>
    </queue>
  </queue>
</allocations>
