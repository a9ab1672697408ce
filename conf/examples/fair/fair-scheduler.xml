<?xml version="1.0" encoding="UTF-8"?>
<allocations>
  <!-- Share vcores as well as memory. -->
  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
  <userMaxAppsDefault>20</userMaxAppsDefault>

  <queue name="root">
    <!-- A right on the root holds everywhere, so the root grants none: one space is nobody. -->
    <aclSubmitApps> </aclSubmitApps>
    <aclAdministerApps> </aclAdministerApps>

    <!-- For the user etl and the group ops. It waits a minute at most for its minimum. -->
    <queue name="production">
      <weight>3</weight>
      <minResources>16384 mb, 8 vcores</minResources>
      <minSharePreemptionTimeout>60</minSharePreemptionTimeout>
      <aclSubmitApps>etl ops</aclSubmitApps>
    </queue>

    <!-- Everyone else gets a queue of their own beneath this one. -->
    <queue name="people" type="parent">
      <maxResources>60%</maxResources>
      <maxChildResources>30%</maxChildResources>
      <aclSubmitApps>*</aclSubmitApps>
    </queue>
  </queue>

  <queuePlacementPolicy>
    <rule name="specified" create="false"/>
    <rule name="nestedUserQueue">
      <rule name="default" queue="people"/>
    </rule>
  </queuePlacementPolicy>
</allocations>
