//! Reads the allocation file's queues, users and defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use spinnery_records::{ResourceTypes, Resources};

use super::SIZE_BASED;
use super::elements::{self, AT_TOP, Fields, IN_QUEUE, QUEUE_TAGS, error, warn};
use super::resources::Quantity;
use super::settings::may_nest;
use crate::queues::access::Right;
use crate::queues::{
    CreationStyle, DEFAULT_PARTITION, MAX_QUEUE_DEPTH, Ordering, PerUser, QueueAcls, QueuePlan,
    QueueSpec, Templates, over_limit,
};
use crate::xml::Element;
use crate::{Reader, quoted};

/// How long an empty auto-created queue is kept. Hadoop removes them whenever it checks the file,
/// which is this often.
const EXPIRY: Duration = Duration::from_secs(10);
const DEFAULT_POLICY_TAGS: [&str; 2] =
    ["defaultQueueSchedulingPolicy", "defaultQueueSchedulingMode"];

/// The state of reading the allocation file's queue tree.
pub struct TreeReader<'a> {
    pub reader: &'a mut Reader,
    pub types: &'a ResourceTypes,
    pub size_based_weight: bool,
    /// The cluster's largest container.
    pub maximum_allocation: Resources,
    /// A queue with the file's defaults.
    pub default_spec: QueueSpec,
    /// What was read for each queue, by path.
    fields: BTreeMap<String, Fields<'a>>,
    is_over_limit: bool,
}

/// Fills in `plan` from the elements directly inside `<allocations>`.
pub fn read(reader: &mut Reader, types: &ResourceTypes, top: &[Element], plan: &mut QueuePlan) {
    let top = Fields::new(top.iter().collect());
    top.report_others(reader, AT_TOP);
    plan.running_per_user = running_per_user(reader, &top);
    let mut tree = TreeReader {
        size_based_weight: reader.get(&SIZE_BASED),
        reader,
        types,
        maximum_allocation: plan.allocation.maximum,
        default_spec: QueueSpec::fair("*", 1.0),
        fields: BTreeMap::new(),
        is_over_limit: false,
    };
    tree.read_defaults(&top);

    let queues: Vec<&Element> = top.all(&QUEUE_TAGS).collect();
    let is_root = |queue: &&Element| {
        queue.attribute("name").is_some_and(|name| name.eq_ignore_ascii_case("root"))
    };
    let fields = match queues.iter().copied().find(is_root) {
        Some(root) => {
            for other in queues.iter().filter(|other| !std::ptr::eq(**other, root)) {
                error(tree.reader, other, "stands beside the queue root; move it inside");
            }
            tree.fields_of(&[root])
        }
        None => Fields::new(queues),
    };
    // Any policy is allowed beneath `drf`.
    let above = QueueSpec {
        ordering: Ordering::Drf { size_based_weight: false },
        ..tree.default_spec.clone()
    };
    plan.root = tree.queue("root", "root", fields, true, &above);

    if let Some((path, right, cause)) = plan.ineffective_acl() {
        let tag = if right == Right::Submit { "aclSubmitApps" } else { "aclAdministerApps" };
        if let Some(list) = tree.fields.get(&path).and_then(|fields| fields.last(tag)) {
            warn(tree.reader, list, cause);
        }
    }
}

fn running_per_user(reader: &mut Reader, top: &Fields) -> PerUser<Option<u32>> {
    let default = top.get(reader, &["userMaxAppsDefault"], elements::count);
    let mut named = BTreeMap::new();
    for user in top.all(&["user"]) {
        let fields = Fields::new(user.children.iter().collect());
        fields.report_others(reader, &["maxRunningApps"]);
        match (user.attribute("name"), fields.get(reader, &["maxRunningApps"], elements::count)) {
            (None, _) => warn(reader, user, "is ignored without a name; add name=\"USER\""),
            (Some(name), Some(limit)) => drop(named.insert(name.to_owned(), Some(limit))),
            (Some(_), None) => {}
        }
    }
    PerUser { default, named }
}

impl<'a> TreeReader<'a> {
    fn read_defaults(&mut self, top: &Fields) {
        let reader = &mut *self.reader;
        let default_spec = &mut self.default_spec;
        let size_based_weight = self.size_based_weight;
        let policy = |text: &str| match elements::policy(text, size_based_weight)? {
            Ordering::Fifo => {
                Err("fifo cannot be the default, as parents cannot use it; set it on each leaf"
                    .into())
            }
            policy => Ok(policy),
        };
        let policy = top.get(reader, &DEFAULT_POLICY_TAGS, policy);
        let policy = (policy.zip(top.all(&DEFAULT_POLICY_TAGS).next_back()))
            .map(|(policy, element)| elements::with_parameters(reader, element, policy));
        default_spec.ordering = policy.unwrap_or(Ordering::Fair { size_based_weight });
        default_spec.maximum_running = top.get(reader, &["queueMaxAppsDefault"], elements::count);
        let share = top.get(reader, &["queueMaxAMShareDefault"], elements::am_share);
        default_spec.am_fraction = share.unwrap_or(default_spec.am_fraction);
        if let Some(maximum) = top
            .get(reader, &["queueMaxResourcesDefault"], |text| elements::maximum(text, self.types))
        {
            default_spec.share_mut(DEFAULT_PARTITION).maximum = maximum.amounts();
        }
        let mut timeout = |tag| top.get(reader, &[tag], elements::seconds);
        default_spec.preemption.minimum_share_timeout = timeout("defaultMinSharePreemptionTimeout");
        default_spec.preemption.fair_share_timeout = timeout("defaultFairSharePreemptionTimeout")
            .or_else(|| timeout("fairSharePreemptionTimeout"));
        let threshold =
            top.get(reader, &["defaultFairSharePreemptionThreshold"], elements::fraction);
        default_spec.preemption.fair_share_threshold =
            threshold.unwrap_or(default_spec.preemption.fair_share_threshold);
    }

    /// A queue that is declared more than once has the settings of all its elements.
    fn fields_of(&mut self, declarations: &[&'a Element]) -> Fields<'a> {
        for queue in declarations {
            let own = Fields::new(queue.children.iter().collect());
            if queue.attribute("type") == Some("parent") || own.all(&QUEUE_TAGS).next().is_some() {
                for field in own.all(&["maxAMShare", "reservation"]) {
                    error(
                        self.reader,
                        field,
                        "is for leaf queues alone; move it to the queue's children",
                    );
                }
            }
            let is_known = |(name, value): &&(String, String)| {
                name == "name" || (name == "type" && value == "parent")
            };
            if let Some((name, value)) =
                queue.attributes.iter().find(|attribute| !is_known(attribute))
            {
                let message = "is ignored; a queue has a name, may have type=\"parent\", and has its settings as elements";
                warn(self.reader, queue, format!("{name}={} {message}", quoted(value)));
            }
        }
        let fields = Fields::new(declarations.iter().flat_map(|queue| &queue.children).collect());
        fields.report_others(self.reader, IN_QUEUE);
        fields
    }

    fn queue(
        &mut self,
        path: &str,
        name: &str,
        fields: Fields<'a>,
        is_parent: bool,
        parent: &QueueSpec,
    ) -> QueueSpec {
        let mut spec = QueueSpec { name: name.to_owned(), ..self.default_child_of(parent) };
        if path == "root" {
            spec.acls = QueueAcls::OPEN;
        }
        self.read_share(&fields, &mut spec);
        self.read_limits(&fields, &mut spec);
        spec.ordering = self.ordering(&fields, is_parent, parent).unwrap_or(spec.ordering);
        let child_maximum = fields
            .get(self.reader, &["maxChildResources"], |text| elements::maximum(text, self.types));
        if is_parent {
            spec.templates = Some(self.templates(path, &spec, child_maximum));
        } else if let Some(element) = fields.last("maxChildResources") {
            warn(self.reader, element, "has no effect on a leaf; add type=\"parent\" to the queue");
        }
        let declared = self.children_by_name(&fields);
        self.fields.insert(path.to_owned(), fields);

        let mut children = Vec::new();
        for (name, declarations) in declared {
            let path = format!("{path}.{name}");
            if self.is_over_limit {
                break;
            } else if let Some(excess) = over_limit(&path, self.fields.len() - 1) {
                self.is_over_limit = true;
                error(self.reader, declarations[0], excess);
                break;
            }
            let fields = self.fields_of(&declarations);
            let is_parent =
                declarations.iter().any(|queue| queue.attribute("type") == Some("parent"))
                    || fields.all(&["queue", "pool", "reservation"]).next().is_some();
            children.push(self.queue(&path, name, fields, is_parent, &spec));
        }
        QueueSpec { children, ..spec }
    }

    /// Each child's name with the elements that declare it, in the file's order.
    fn children_by_name(&mut self, fields: &Fields<'a>) -> Vec<(&'a str, Vec<&'a Element>)> {
        let mut children = Vec::<(_, Vec<_>)>::new();
        let mut positions = BTreeMap::new();
        for queue in fields.all(&QUEUE_TAGS) {
            let name = queue.attribute("name").unwrap_or_default().trim();
            if name.is_empty() {
                error(self.reader, queue, "has no name; add name=\"NAME\"");
            } else if name.contains('.') {
                error(
                    self.reader,
                    queue,
                    format!("{} has a dot; nest one <queue> in another instead", quoted(name)),
                );
            } else if let Some(&position) = positions.get(name) {
                warn(
                    self.reader,
                    queue,
                    format!("{} is declared twice; join the two elements", quoted(name)),
                );
                let (_, declarations): &mut (_, Vec<_>) = &mut children[position];
                declarations.push(queue);
            } else {
                positions.insert(name, children.len());
                children.push((name, vec![queue]));
            }
        }
        children
    }

    /// A child of `parent` that has no settings of its own.
    fn default_child_of(&self, parent: &QueueSpec) -> QueueSpec {
        let is_allowed = may_nest(parent.ordering, self.default_spec.ordering);
        QueueSpec {
            ordering: if is_allowed { self.default_spec.ordering } else { parent.ordering },
            preemption: parent.preemption,
            maximum_allocation: parent.maximum_allocation,
            ..self.default_spec.clone()
        }
    }

    /// The templates of a parent's auto-created queues. `maxChildResources` applies to its
    /// undeclared children, but not to theirs.
    fn templates(
        &self,
        path: &str,
        parent: &QueueSpec,
        maximum: Option<Quantity>,
    ) -> Box<Templates> {
        let templates = |leaf: QueueSpec, parent_template: QueueSpec| {
            Box::new(Templates {
                style: CreationStyle::Flexible,
                leaf,
                parent: Some(parent_template),
                maximum_depth: MAX_QUEUE_DEPTH.saturating_sub(path.matches('.').count()) as u32,
                maximum_queues: u32::MAX,
                expiry: Some(EXPIRY),
            })
        };
        let plain = self.default_child_of(parent);
        let deeper_templates = templates(plain.clone(), plain.clone());
        let Some(maximum) = maximum else { return deeper_templates };
        let child = plain.with_maximum(maximum.amounts());
        templates(child.clone(), QueueSpec { templates: Some(deeper_templates), ..child })
    }
}
