<allocations>
  <queue name="default"><maxRunningApps>1</maxRunningApps></queue>
  <queue name="eng">
    <weight>3</weight>
    <minResources>1024 mb, 1 vcores</minResources>
    <maxResources>6144 mb, 6 vcores</maxResources>
    <queue name="etl">
      <schedulingPolicy>fifo</schedulingPolicy>
      <maxContainerAllocation>2048 mb, 2 vcores</maxContainerAllocation>
      <allowPreemptionFrom>false</allowPreemptionFrom>
    </queue>
  </queue>
</allocations>
