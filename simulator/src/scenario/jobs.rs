//! Reads the `[[jobs]]` of a scenario.

use spinnery_conf::Problem;
use spinnery_records::{Priority, Resources};

use super::fields::Field;
use super::uses::NamedUses;
use crate::Millis;
use crate::job::{Batch, DEFAULT_SIZE, Job, JobList, MAX_JOBS};

const KEYS: [&str; 15] = [
    "name",
    "queue",
    "user",
    "groups",
    "priority",
    "submit-s",
    "tasks",
    "vcores",
    "memory-mb",
    "duration-s",
    "use",
    "withdraw-after-s",
    "master",
    "repeat",
    "every-s",
];
const MAX_GROUPS: usize = 100;

pub fn read(list: Field, uses: &NamedUses, jobs: &mut JobList) -> Result<(), Problem> {
    for (index, item) in list.items().into_iter().enumerate() {
        let table = item.table()?.with_keys("a job", &KEYS)?;
        let queue = table.optional("queue", Field::text)?.unwrap_or("default");
        let leaf = queue.rsplit('.').next().unwrap_or(queue);
        let user = table.optional("user", Field::text)?.unwrap_or(leaf);
        let name =
            table.optional("name", Field::scalar_text)?.unwrap_or(format!("job {}", index + 1));
        let batch = Batch {
            stage: 0,
            size: table.size()?,
            count: table.integer_or("tasks", 0..=i32::MAX as u64, 1)? as u32,
            durations: durations(table.require("duration-s")?)?,
        };

        let mut job = Job::new(table.origin(), &name, queue, user, vec![batch]);
        job.queue_origin = table.get("queue").map_or(table.origin(), |field| field.origin());
        job.submit = table.optional("submit-s", Field::seconds)?.unwrap_or_default();
        job.withdraw_after = table.optional("withdraw-after-s", Field::seconds)?;
        job.am = table.optional("master", am)?.flatten();
        job.uses = table.optional("use", |field| uses.of_job(field))?.unwrap_or_default();
        let priority = table.optional("priority", |field| field.integer(0..=i32::MAX as u64))?;
        job.priority = priority.map(|priority| Priority(priority as i32));
        if let Some(field) = table.get("groups") {
            job.groups = field.each(Field::scalar_text)?.into();
            if job.groups.len() > MAX_GROUPS {
                return Err(field.error(format!("there are more than {MAX_GROUPS}")));
            }
        }

        if let (Some(every), None) = (table.get("every-s"), table.get("repeat")) {
            return Err(every.error("needs repeat beside it, to say how many times"));
        }
        let every = table.optional("every-s", Field::seconds)?.unwrap_or_default();
        for repetition in 0..table.integer_or("repeat", 1..=MAX_JOBS as u64, 1)? {
            jobs.add(Job { submit: job.submit + Millis(every.0 * repetition), ..job.clone() })?;
        }
    }
    Ok(())
}

fn durations(field: Field) -> Result<Vec<Millis>, Problem> {
    match field.each(Field::seconds)? {
        none if none.is_empty() => Err(field.error("is empty; give at least one duration")),
        durations => Ok(durations),
    }
}

/// Reads the key `master`, which is a flag or the size of the ApplicationMaster's container.
fn am(field: Field) -> Result<Option<Resources>, Problem> {
    match field.table() {
        Ok(table) => {
            table.with_keys("an ApplicationMaster", &["vcores", "memory-mb"])?.size().map(Some)
        }
        Err(_) => Ok(field.flag()?.then_some(DEFAULT_SIZE)),
    }
}
