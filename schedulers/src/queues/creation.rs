//! Creates automatic queues from their templates, and starts their expiry.

use spinnery_conf::queues::{
    CreationStyle, MAX_QUEUE_PATH, QueuePlan, QueueSpec, SchedulerKind, Templates,
};

use crate::limits;
use crate::state::{Queue, QueueKey, State};

const MAX_DEPTH: usize = 64;
/// No more queues are created on demand once the tree has this many.
const MAX_QUEUES: usize = 100_000;

/// Creates a leaf, and the parents that it lacks.
pub(super) fn create_leaf(state: &mut State, path: &str) -> Result<QueueKey, String> {
    let (parent, names) = plan_creation(state, path)?;
    check_creation_limits(state, path, parent, names.len())?;
    check_creation_style(state, path, parent)?;
    add_queues(state, path, parent, &names)
}

/// Creates a leaf again after a restart, whatever the limits on automatic queues now say.
pub(super) fn restore_leaf(state: &mut State, path: &str) -> Result<QueueKey, String> {
    let (parent, names) = plan_creation(state, path)?;
    check_creation_style(state, path, parent)?;
    add_queues(state, path, parent, &names)
}

fn add_queues(
    state: &mut State,
    path: &str,
    parent: QueueKey,
    names: &[&str],
) -> Result<QueueKey, String> {
    let mut above = state.queues[parent].path.to_string();
    let mut templates = templates_to_create(state, path, parent)?;
    let mut chain = Vec::new();
    for (depth, &name) in names.iter().enumerate() {
        let own_path = format!("{above}.{name}");
        let is_parent = depth + 1 < names.len();
        let spec = template_for(&state.plan, templates, &own_path, is_parent).ok_or_else(|| {
            format!("Auto creation of queue {path} is not enabled under parent {above}")
        })?;
        templates = spec.templates.as_deref().unwrap_or(templates);
        chain.push((name, spec.clone()));
        above = own_path;
    }
    Ok(state.add_automatic_queues(parent, &chain))
}

/// The existing parent beneath which `path` may be created, and the names from there down.
fn plan_creation<'a>(state: &State, path: &'a str) -> Result<(QueueKey, Vec<&'a str>), String> {
    let cannot = |why: &str| format!("Could not auto create queue {path}. {why}");
    let is_name =
        |name: &str| !name.is_empty() && name.trim() == name && !name.contains(char::is_control);
    if path.len() > MAX_QUEUE_PATH || path.split('.').count() > MAX_DEPTH {
        return Err(format!("A queue's path may have {MAX_QUEUE_PATH} bytes in {MAX_DEPTH} parts"));
    } else if !path.split('.').all(is_name) {
        return Err(cannot("A part of its path is empty, padded or not printable."));
    } else if state.queues.len() >= MAX_QUEUES {
        return Err(cannot(&format!("There are {MAX_QUEUES} queues already.")));
    }

    let existing = |(dot, _)| Some((state.find_queue(&path[..dot]).ok()?, &path[dot + 1..]));
    let found = path.rmatch_indices('.').find_map(existing);
    let (parent, rest) = found.ok_or_else(|| cannot("Its parent queue does not exist."))?;
    Ok((parent, rest.split('.').collect()))
}

fn templates_to_create<'a>(
    state: &'a State,
    path: &str,
    parent: QueueKey,
) -> Result<&'a Templates, String> {
    let queue = &state.queues[parent];
    let templates = if queue.is_parent { templates_for(state, parent) } else { None };
    templates.ok_or_else(|| {
        format!("Auto creation of queue {path} is not enabled under parent {}", queue.path)
    })
}

/// Checks the limits on depth, number and capacity, for a leaf `depth` levels beneath `parent`.
fn check_creation_limits(
    state: &State,
    path: &str,
    parent: QueueKey,
    depth: usize,
) -> Result<(), String> {
    let cannot = |why: &str| format!("Could not auto create queue {path}. {why}");
    let queue = &state.queues[parent];
    let templates = templates_to_create(state, path, parent)?;
    let automatic = state.queues.upward(parent).take_while(|(_, queue)| queue.is_automatic).count();
    let declared = state
        .queues
        .upward(parent)
        .nth(automatic)
        .and_then(|(_, queue)| queue.spec.templates.as_deref());
    let distance = automatic + depth;
    if distance > declared.unwrap_or(templates).maximum_depth as usize {
        return Err(cannot(&format!(
            "The distance of the LeafQueue from the first static ParentQueue is {distance}, \
             which is above the limit."
        )));
    }
    if queue.children.len() >= templates.maximum_queues as usize {
        return Err(cannot(&format!(
            "Max Child Queue limit exceeded which is configured as: {} and number of child \
             queues is: {}",
            templates.maximum_queues,
            queue.children.len()
        )));
    }
    let needs_capacity = templates.style == CreationStyle::Managed { refuse_when_full: true };
    if needs_capacity && !limits::has_capacity_for_leaf(state, parent) {
        return Err(cannot(&format!(
            "Child queues capacities have reached parent queue : {}'s guaranteed capacity",
            queue.path
        )));
    }
    Ok(())
}

/// Checks that an automatic queue can be a sibling of the children that `parent` has.
fn check_creation_style(state: &State, path: &str, parent: QueueKey) -> Result<(), String> {
    let queue = &state.queues[parent];
    let templates = templates_to_create(state, path, parent)?;
    let has_weight = |&child: &QueueKey| {
        let mut shares = state.queues[child].spec.shares.values();
        shares.any(|share| share.capacity.memory().as_weight().is_some())
    };
    let needs_weights = state.plan.kind == SchedulerKind::Capacity
        && state.plan.legacy_queue_mode
        && templates.style == CreationStyle::Flexible;
    if needs_weights && !queue.children.is_empty() && !queue.children.iter().any(has_weight) {
        return Err(format!(
            "Trying to create new queue={path} but not all the queues under parent={} are \
             using weight-based capacity. Failed to created queue",
            queue.path
        ));
    }
    Ok(())
}

/// A parent's own templates or, if it is automatic and has none, those it was created under.
fn templates_for(state: &State, parent: QueueKey) -> Option<&Templates> {
    let decides = |(_, queue): &(_, &Queue)| queue.spec.templates.is_some() || !queue.is_automatic;
    state.queues.upward(parent).find(decides)?.1.spec.templates.as_deref()
}

/// The template that an automatic queue would be created from now.
pub(super) fn template_of(state: &State, key: QueueKey) -> Option<&QueueSpec> {
    let queue = &state.queues[key];
    template_for(&state.plan, templates_for(state, queue.parent?)?, &queue.path, queue.is_parent)
}

/// Starts the expiry timer of each automatic queue that has become empty.
pub(crate) fn start_expiries(state: &mut State) {
    for key in state.pending_work.take_emptied_queues() {
        let queue = &state.queues[key];
        let is_empty = queue.applications == 0 && queue.children.is_empty();
        if let Some(parent) = queue.parent
            && is_empty
            && queue.is_automatic
            && queue.expires_at.is_none()
            && let Some(expiry) =
                templates_for(state, parent).and_then(|templates| templates.expiry)
        {
            state.start_expiry(key, state.now + expiry);
        }
    }
}

fn template_for<'a>(
    plan: &'a QueuePlan,
    templates: &'a Templates,
    path: &str,
    is_parent: bool,
) -> Option<&'a QueueSpec> {
    if is_parent {
        templates.parent.as_ref()
    } else {
        plan.presets.get(path).or(Some(&templates.leaf))
    }
}
