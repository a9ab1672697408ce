//! Reclamation from end to end, as the manual sets it up: both real daemons, and real cgroups.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::rig::{Host, assert_has};

const QUEUES: &str = "<configuration>
  <property><name>yarn.scheduler.capacity.resource-calculator</name>
    <value>org.apache.hadoop.yarn.util.resource.DominantResourceCalculator</value></property>
  <property><name>yarn.scheduler.capacity.root.queues</name><value>default,batch</value></property>
  <property><name>yarn.scheduler.capacity.root.default.capacity</name><value>100</value></property>
  <property><name>yarn.scheduler.capacity.root.batch.capacity</name><value>0</value></property>
</configuration>";

/// Fills the node with one idle container, and then runs a best-effort one beside it. Each prints
/// its cgroup. The first ends only after the second has, so the room can only be reclaimed room.
const SCRIPT: &str = r#"
cgroup='grep -o -m1 "hadoop-yarn.*container" /proc/self/cgroup'
"$0" run --memory 1024 --vcores 8 -- sh -c "$cgroup; touch $1/full;
    while [ ! -e $1/done ]; do sleep 0.2; done" &
while [ ! -e $1/full ]; do sleep 0.1; done
"$0" run --queue batch --memory 256 --vcores 2 -- sh -c "$cgroup" || exit
touch $1/done
wait $!
"#;

#[test]
fn a_best_effort_queue_runs_in_what_a_full_node_does_not_use() {
    let Some(host) = Host::with_cgroups() else { return };
    let site = host
        .reclaiming_site(1024)
        .set(".resource.cpu-vcores", 8)
        .set("yarn.scheduler.minimum-allocation-mb", 128)
        .set("yarn.scheduler.maximum-allocation-vcores", 8)
        .set("spinnery.queue.root.batch.tier", "best-effort");
    site.write();
    fs::write(site.path("capacity-scheduler.xml"), QUEUES).unwrap();
    let gates = host.bed.directory("gates", &host.bed.nodemanager);
    fs::set_permissions(&gates, fs::Permissions::from_mode(0o777)).unwrap();

    let mut command = host.command();
    command.arg("local").arg("--config").arg(site.scratch.path());
    command.args(["--", "timeout", "120", "sh", "-c", SCRIPT]).arg(host.program()).arg(&gates);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let cgroups = String::from_utf8(output.stdout).unwrap();
    assert_has(&cgroups, "hadoop-yarn/container");
    assert_has(&cgroups, "hadoop-yarn/best-effort/container");
}
