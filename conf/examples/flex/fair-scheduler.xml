<?xml version="1.0" encoding="UTF-8"?>
<allocations>
  <!-- Within each queue. -->
  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>

  <queue name="root">
    <!-- Between the queues: every 30 seconds, whichever candidate uses the cluster best while
         nobody falls more than a tenth short of what they could have run alone. -->
    <schedulingPolicy max-loss="0.1" epoch="30s"
                      candidates="drf,qknober:0.75,qknober:0.5,qknober:0">flex</schedulingPolicy>

    <queue name="default"/>
    <queue name="compute">
      <weight>2</weight>
    </queue>
    <queue name="memory">
      <weight>2</weight>
    </queue>
  </queue>

  <queuePlacementPolicy>
    <rule name="specified" create="false"/>
    <rule name="default"/>
  </queuePlacementPolicy>
</allocations>
