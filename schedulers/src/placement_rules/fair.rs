//! The Fair Scheduler's placement rules.

use spinnery_conf::queues::{FairRule, QueueLookup, QueueRole, QueueSource, under_root};

use super::{DEFAULT_QUEUE, Placed, RuleInput, as_queue_name};

pub fn place(rules: &[FairRule], input: RuleInput, queues: &impl QueueLookup) -> Placed {
    match rules.iter().find_map(|rule| queue_of(rule, input, queues).transpose()) {
        Some(Ok(path)) => Placed::In(path),
        Some(Err(refusal)) => Placed::Refused(refusal),
        None => Placed::Nowhere,
    }
}

fn queue_of(
    rule: &FairRule,
    input: RuleInput,
    queues: &impl QueueLookup,
) -> Result<Option<String>, String> {
    let RuleInput { user, groups, queue, .. } = input;
    let parent =
        match rule.parent.as_deref().map(|parent| queue_of(parent, input, queues)).transpose()? {
            None => "root".to_owned(),
            Some(Some(path))
                if !queues.find(&path).is_ok_and(|found| found.role == QueueRole::Leaf) =>
            {
                path
            }
            Some(_) => return Ok(None),
        };
    let child = |name: &str| match rule.parent {
        Some(_) => format!("{parent}.{}", as_queue_name(name)),
        // As in `assureRoot`, a user or group called root gets the root itself.
        None => under_root(&as_queue_name(name)),
    };
    let is_declared = |path: &String| queues.find(path).is_ok_and(|queue| queue.is_declared);
    let path = match &rule.source {
        QueueSource::Reject => return Ok(None),
        QueueSource::Specified if queue == DEFAULT_QUEUE => return Ok(None),
        QueueSource::Specified if queue != queue.trim().trim_matches('.') => {
            return Err(format!(
                "Application submitted by user {user} with illegal queue name '{queue}'."
            ));
        }
        QueueSource::Specified => under_root(queue),
        QueueSource::Fixed(path) => path.clone(),
        QueueSource::User => child(user),
        QueueSource::PrimaryGroup => {
            child(groups.first().ok_or_else(|| format!("No groups returned for user {user}"))?)
        }
        // Despite its name, `SecondaryGroupExistingPlacementRule` tries the primary group too.
        QueueSource::ExistingGroup => {
            return Ok(groups.iter().map(|group| child(group)).find(is_declared));
        }
    };
    Ok(Some(path).filter(|path| rule.create || is_declared(path)))
}
