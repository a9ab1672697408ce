//! Tests of the table, the JSON and the HTML report.

use serde_json::{Value, json};
use spinnery_simulator::report;

use super::*;

fn two_policies() -> (Scenario, Vec<Outcome>) {
    let scenario = parse(&format!(
        "policy = ['drf', 'fifo']\n{FOUR_SLOTS}
         jobs = [{{ queue = 'z', tasks = 8, duration-s = 10 }},
                 {{ queue = '<script>', tasks = 4, duration-s = 10.5 }}]"
    ));
    let outcomes = run_all(&scenario);
    (scenario, outcomes)
}

#[test]
fn the_table_has_a_line_for_each_policy() {
    let expected = "\
Policy  Makespan   Gain  Job wait  p95  Task wait  Job time  Memory  Vcores  Fairness loss
drf          31s               0s   0s        10s       26s   98.4%   98.4%          0.000
fifo         31s  +1.6%       10s  20s        10s       25s  100.0%  100.0%          0.311";
    let (_, outcomes) = two_policies();
    assert_eq!(report::table(&outcomes), expected);
}

#[test]
fn json_is_the_first_outcome_with_the_others_inside() {
    let (scenario, outcomes) = two_policies();
    let mut bytes = Vec::new();
    report::write_json(&mut bytes, &scenario, &outcomes).unwrap();
    let document: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!((&document["makespan_s"], &document["fairness_loss"]), (&json!(31), &json!(0.0)));
    let first = json!({"queue": "root.z", "start_s": 0, "end_s": 10, "user": "z", "job": 0,
                       "node": "node1", "vcores": 1, "memory_mb": 1024});
    assert_eq!(document["containers"][0], first);
    assert_eq!(document["compared"][0]["makespan_s"], 30.5);
}

#[test]
fn the_page_stands_alone_and_keeps_names_as_text() {
    let (scenario, outcomes) = two_policies();
    let page = report::page(&scenario, &outcomes);
    assert_eq!(page.matches("<svg").count(), 1 + 2 * outcomes.len());
    assert!(page.contains("root.&lt;script&gt;"));
    for foreign in ["<script", "src=", "url(", "http", "NaN"] {
        assert!(!page.contains(foreign), "{foreign}");
    }
}

#[test]
fn the_page_stays_small_however_long_the_run_and_however_many_the_queues() {
    let job = |queue: u32| {
        let every = 7001 + 13 * queue;
        format!(
            "{{ queue = 'q{queue}', repeat = 12, every-s = {every}, duration-s = {} }},",
            60 + queue
        )
    };
    let scenario =
        parse(&format!("{FOUR_SLOTS} jobs = [{}]", (0..200).map(job).collect::<String>()));
    let page = report::page(&scenario, &run_all(&scenario));
    assert!(page.contains("192 other queues") && page.len() < 100_000, "{} bytes", page.len());
}

#[test]
fn a_run_in_which_nothing_starts_still_has_a_page() {
    let scenario = parse(&format!("{FOUR_SLOTS} jobs = [{{ vcores = 9, duration-s = 1 }}]"));
    let page = report::page(&scenario, &run_all(&scenario));
    assert!(page.contains("can never run") && !page.contains("NaN"));
}
