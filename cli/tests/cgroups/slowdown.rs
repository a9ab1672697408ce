//! Measures how much best-effort busy loops slow a guaranteed, CPU-bound job down. It needs a quiet
//! machine, and so runs only when asked:
//!
//! ```sh
//! cargo test -p spinnery --test cgroups slowdown -- --ignored --nocapture
//! ```

use spinnery_records::ContainerClass;

use crate::rig::{Host, Job, Rig};
use crate::{BUSY_LOOP, processors};

/// Sets how many times each case is measured.
const ROUNDS_VARIABLE: &str = "SPINNERY_TEST_ROUNDS";
const MOST_SLOWDOWN: f64 = 0.05;

/// Runs a fixed amount of work in each of `threads` processes, and returns the seconds that it took.
async fn time_job(rig: &Rig, threads: usize) -> f64 {
    let work = "for ((i = 0; i < 2400000; i++)); do :; done";
    let script = format!(
        "TIMEFORMAT=%R; {{ time {{ for _ in $(seq {threads}); do {work} & done; wait; }}; }} 2>&1"
    );
    let output = rig.output_of(&Job::script(&script).size(64, threads as u64)).await;
    output.trim().parse().unwrap()
}

/// The same beside two busy loops of this class for each processor.
async fn time_job_beside(rig: &Rig, threads: usize, class: ContainerClass) -> f64 {
    let mut loops = Vec::new();
    for _ in 0..2 * processors() {
        loops.push(rig.start_ready(&Job::script(BUSY_LOOP).size(16, 1).class(class)).await);
    }
    let seconds = time_job(rig, threads).await;
    for id in loops {
        assert_eq!(rig.stop(id).await.exit_status.0, -105, "a loop has ended early");
    }
    seconds
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[tokio::test]
#[ignore = "a measurement, which needs a quiet machine"]
async fn slowdown_of_a_guaranteed_job_beside_best_effort_loops() {
    let Some(host) = Host::with_cgroups() else { return };
    let rounds = std::env::var(ROUNDS_VARIABLE).map_or(7, |rounds| rounds.parse().unwrap());
    let site = host.reclaiming_site(8192).set(".resource.cpu-vcores", processors());
    let rig = site.set(".resource-monitor.interval-ms", 3000).start_with(host.command()).await;
    let mut worst: f64 = 0.0;
    for threads in [1, processors()] {
        let mut beside_best_effort = Vec::new();
        let mut beside_guaranteed = Vec::new();
        for _ in 0..rounds {
            let alone = time_job(&rig, threads).await;
            let slowdown = async |class| time_job_beside(&rig, threads, class).await / alone - 1.0;
            beside_best_effort.push(slowdown(ContainerClass::BestEffort).await);
            beside_guaranteed.push(slowdown(ContainerClass::Guaranteed).await);
        }
        let slowdown = median(beside_best_effort);
        println!(
            "a job of {threads} processes slows by {:.1}% beside best-effort loops, and by {:.1}% \
             beside guaranteed ones (medians of {rounds})",
            slowdown * 100.0,
            median(beside_guaranteed) * 100.0
        );
        worst = worst.max(slowdown);
    }
    assert!(worst <= MOST_SLOWDOWN, "it slows by {:.1}%", worst * 100.0);
}
