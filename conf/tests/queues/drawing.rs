//! The drawing of the tree, and the examples that the manual shows.

use std::path::Path;

use spinnery_conf::queues::draw;
use spinnery_conf::{ResourceManagerSettings, Site};
use spinnery_records::ResourceTypes;

use crate::LoadedPlan;

#[test]
fn the_examples_are_clean_and_drawn_as_in_the_manual() {
    for example in ["capacity", "fair"] {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(example);
        let loaded = ResourceManagerSettings::load(&Site::load(&directory));
        assert_eq!(loaded.problems, []);
        let drawing = draw(&loaded.settings.plan, &loaded.settings.resource_types);
        assert!(include_str!("../../../docs/queues.md").contains(&drawing), "{drawing}");
    }
}

#[test]
fn limits_are_multiplied_down_the_tree_for_each_label() {
    let loaded = LoadedPlan::capacity(
        "root.queues=a,b; root.a.capacity=1w; root.b.capacity=3w; root.a.maximum-capacity=50;
         root.a.accessible-node-labels= ; root.b.accessible-node-labels.gpu.capacity=1w;
         root.a.queues=x,y; root.a.x.capacity=20; root.a.y.capacity=80; root.a.x.user-limit-factor=4",
    );
    let drawing = draw(&loaded.assert_clean().plan, &ResourceTypes::default());
    let words = drawing.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("├─ x 5% 50% 20% 5% fifo"), "{drawing}");
    assert!(words.contains("utilization └─ b 100% 100% 100% 10% fifo"), "{drawing}");
    assert!(
        words.contains("dropped. To count them, set yarn.scheduler.capacity.resource-calculator")
    );
}
