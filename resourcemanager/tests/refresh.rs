//! A refresh, through the admin port of a running ResourceManager.

use std::fs;

use spinnery_conf::{Addresses, Site};
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::wire;
use spinnery_resourcemanager::ResourceManager;

const FAIR: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";

#[tokio::test]
async fn the_queues_outlast_a_broken_or_missing_allocation_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().to_owned();
    let file = directory.path().join("fair-scheduler.xml");
    fs::write(&file, r#"<allocations><queue name="kept"><weight>3</weight></queue></allocations>"#)
        .unwrap();
    let source = move || {
        Site::load(&path).with(Addresses::any_on_loopback()).with([
            ("yarn.resourcemanager.scheduler.class", FAIR),
            ("yarn.resourcemanager.recovery.enabled", "false"),
        ])
    };
    let manager = ResourceManager::start(source).await.unwrap();
    let connect = |address| Client::new(address, Login::User("anyone".into()));
    let mut admin = connect(&manager.addresses().admin);
    let mut client = connect(&manager.addresses().client);
    let mut refusal =
        async || admin.call(&wire::RefreshQueuesRequest::new()).await.unwrap_err().to_string();

    fs::write(&file, "<allocations><queue").unwrap();
    assert!(refusal().await.contains("fair-scheduler.xml:1"));
    fs::remove_file(&file).unwrap();
    assert!(refusal().await.contains("there is no allocation file"));

    let request =
        wire::GetQueueInfoRequest { queue_name: Some("root.kept".into()), ..Default::default() };
    assert_eq!(client.call(&request).await.unwrap().queue_info.weight(), 3.0);
}
