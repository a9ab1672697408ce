//! The list of applications, its filters, and their counts by state.

use std::collections::BTreeSet;
use std::ops::{Bound, RangeInclusive};
use std::sync::Arc;

use axum::response::Response;
use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{ApplicationId, ApplicationState, FinalStatus, Timestamp};
use spinnery_web::fields;
use spinnery_web::rest::{Document, Listing, Parameters, RestError, RestResult, Value, text};

use super::RestRequest;
use super::application::Selection;
use crate::core::{ApplicationFilter, ApplicationSelection, Core};

const STATES: [ApplicationState; 8] = {
    use ApplicationState::*;
    [New, NewSaving, Submitted, Accepted, Running, Finished, Failed, Killed]
};

pub async fn list(request: RestRequest) -> Result<Response, RestError> {
    let RestRequest { services, caller, format, parameters, .. } = request;
    let limit = match number(&parameters, "limit")? {
        Some(..=0) => return Err(RestError::bad_request("limit value must be greater then 0")),
        limit => limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX),
    };
    let selection = Selection::read(&parameters)?;
    let wanted_status = final_status(&parameters)?;
    let mut filter = filter(&parameters)?;
    if let Some(queue) = parameters.one("queue").map(str::to_owned) {
        filter.queues = services.reports.read(move |core| Ok(queues_within(core, queue))).await??;
    }
    let filter = Arc::new(filter);
    let read_after = move |cursor: Option<(ApplicationId, usize)>| {
        let services = Arc::clone(&services);
        let caller = caller.identity().clone();
        let filter = Arc::clone(&filter);
        let (after, remaining) =
            cursor.map_or((None, limit), |(after, remaining)| (Some(after), remaining));
        async move {
            let read = services.reports.read(move |core| {
                let page = core.application_reports(&caller, &filter, after);
                let wanted = (page.items.into_iter()).filter(|report| {
                    wanted_status.is_none_or(|wanted_status| wanted_status == report.final_status)
                });
                let found = wanted.take(remaining).map(|report| selection.complete(core, report));
                Ok((Vec::from_iter(found), page.continues_after))
            });
            let (found, next) = read.await?;
            let remaining = remaining - found.len();
            let items = found.into_iter().map(|described| described.into_value(&services.reports));
            let cursor = if remaining > 0 { next.map(|after| (after, remaining)) } else { None };
            Ok((items.collect(), cursor))
        }
    };
    Listing::named(format, "apps", "app").answer(read_after).await
}

fn filter(parameters: &Parameters) -> Result<ApplicationFilter, RestError> {
    let lowered = |name| parameters.all(name).into_iter().map(str::to_lowercase).collect();
    Ok(ApplicationFilter {
        states: states(parameters)?,
        kinds: lowered("applicationTypes"),
        tags: lowered("applicationTags"),
        users: parameters.one("user").map(str::to_owned).into_iter().collect(),
        name: parameters.given("name").map(str::to_owned),
        started: period(parameters, "startedTime", ["startedTime", "startTime"])?,
        finished: period(parameters, "finishedTime", ["finishTime", "finishTime"])?,
        ..ApplicationFilter::default()
    })
}

/// The paths of a queue and those beneath it. Only the Capacity Scheduler refuses an unknown queue:
/// under the others, applications may have ended in one that is gone.
fn queues_within(core: &Core, name: String) -> Result<BTreeSet<String>, RestError> {
    match &core.scheduler().queue_paths(&name)[..] {
        [] if core.scheduler().plan().kind == SchedulerKind::Capacity => {
            Err(RestError::bad_request(format_args!("Unknown queue: {name}")))
        }
        [] => Ok([format!("root.{name}"), name].into()),
        paths => Ok(paths.iter().map(ToString::to_string).collect()),
    }
}

fn states(parameters: &Parameters) -> Result<BTreeSet<ApplicationState>, RestError> {
    let parse = |name: &str| {
        name.to_uppercase().parse().map_err(|_| {
            RestError::bad_request(format_args!(
                "Invalid application-state {name} specified. It should be one of [{}]",
                STATES.map(|state| state.to_string()).join(", ")
            ))
        })
    };
    parameters.all("states").into_iter().chain(parameters.all("state")).map(parse).collect()
}

fn final_status(parameters: &Parameters) -> Result<Option<FinalStatus>, RestError> {
    let parse = |name: &str| {
        let known = "UNDEFINED, SUCCEEDED, FAILED, KILLED, ENDED";
        (name.to_uppercase().parse())
            .map_err(|_| RestError::illegal_argument(format_args!("{name} is none of {known}")))
    };
    parameters.one("finalStatus").map(parse).transpose()
}

fn number(parameters: &Parameters, name: &str) -> Result<Option<i64>, RestError> {
    let refuse = |_| RestError::bad_request(format_args!("{name} value must be a number!"));
    parameters.one(name).map(|text| text.parse().map_err(refuse)).transpose()
}

/// Hadoop's messages spell the parameter in two ways of their own.
fn period(
    parameters: &Parameters,
    name: &str,
    [spelling, other_spelling]: [&str; 2],
) -> Result<RangeInclusive<Timestamp>, RestError> {
    let begin = number(parameters, &format!("{name}Begin"))?.unwrap_or(0);
    let end = number(parameters, &format!("{name}End"))?.unwrap_or(i64::MAX);
    Err(RestError::bad_request(match (begin, end) {
        (..0, _) => format!("{spelling}Begin must be greater than 0"),
        (_, ..0) => format!("{spelling}End must be greater than 0"),
        _ if begin > end => format!("{spelling}End must be greater than {other_spelling}Begin"),
        _ => return Ok(Timestamp::from_i64(begin)..=Timestamp::from_i64(end)),
    }))
}

pub async fn statistics(
    RestRequest { services, caller, parameters, .. }: RestRequest,
) -> RestResult {
    let kinds = BTreeSet::from_iter(
        parameters.all("applicationTypes").iter().map(|kind| kind.to_lowercase()),
    );
    if kinds.len() > 1 {
        return Err(RestError::bad_request(format_args!(
            "# of applicationTypes = {}, we temporarily support at most one applicationType",
            kinds.len()
        )));
    }
    let kind = kinds.first().map_or("*", String::as_str);
    let wanted = states(&parameters)?;
    let mut items = Vec::new();
    for state in STATES.into_iter().filter(|state| wanted.is_empty() || wanted.contains(state)) {
        let caller = caller.identity().clone();
        let summaries = services.reports.read_pages(usize::MAX, move |core, after| {
            let start = after.map_or(Bound::Unbounded, Bound::Excluded);
            Ok(core.summaries(&caller, ApplicationSelection::In(state), start, usize::MAX))
        });
        let summaries = summaries.await?;
        let counted = summaries
            .iter()
            .filter(|summary| kind == "*" || summary.context.kind.to_lowercase() == kind);
        items.push(fields! { "state": text(state), "type": kind, "count": counted.count() });
    }
    Ok(Document::named("appStatInfo", fields! { "statItem": Value::List(items) }))
}
