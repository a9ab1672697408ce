//! Tests of the results that the policies must reach on the manual's two workloads.

use super::*;

fn run_example(name: &str) -> Vec<Outcome> {
    let scenario = Scenario::load(&example("scenarios").join(name), Overrides::default()).unwrap();
    simulate(&scenario, Detail::Totals, &|_| ()).unwrap()
}

#[test]
fn packing_gains_when_container_shapes_differ() {
    let outcomes = run_example("packing.toml");
    let drf = &outcomes[0];
    assert!((1850.0..1900.0).contains(&drf.makespan.seconds()), "{}", drf.makespan);
    for (policy, min_gain, max_loss) in [
        ("drf", 0.0, 0.01),
        ("qknober knob=0.75", 0.12, 1.0),
        ("qknober knob=0.5", 0.14, 1.0),
        ("flex max-loss=0.1", 0.08, 0.13),
        ("flex max-loss=0.2", 0.13, 0.23),
        ("mryarn", -0.05, 0.01),
    ] {
        let outcome = outcomes.iter().find(|outcome| outcome.policy == policy).unwrap();
        let gain = outcome.gain_over(drf);
        let loss = outcome.fairness_loss;
        assert_eq!(outcome.tasks.finished, 4700);
        assert!(gain >= min_gain && loss <= max_loss, "{policy}: gain {gain}, loss {loss}");
    }
}

#[test]
fn mryarn_evens_out_the_use_of_users_who_are_busy_at_different_times() {
    let outcomes = run_example("lending.toml");
    let evenness = |outcome: &Outcome| {
        let used = || outcome.users.iter().map(|user| user.used_cluster_s);
        used().fold(f64::MAX, f64::min) / used().fold(0.0, f64::max)
    };
    let [drf, mryarn] = &outcomes[..] else { panic!("there are two policies") };
    assert!((0.24..0.26).contains(&evenness(drf)), "{}", evenness(drf));
    assert!(evenness(mryarn) >= 0.70, "{}", evenness(mryarn));
    assert!(mryarn.fairness_loss < 0.005, "{}", mryarn.fairness_loss);
}

/// One user's long job fills the cluster, and the same user then submits short ones.
#[test]
fn short_jobs_pass_the_same_users_long_one_unless_the_order_is_fifo() {
    let outcomes = run_all(&parse(
        "policy = ['drf', 'mryarn application-order=fair,fifo', 'qknober', 'flex',
                   { name = 'qknober', application-order = 'fifo' }, 'mryarn',
                   'flex application-order=fifo']
         nodes = [{ count = 2, vcores = 8, memory-mb = 32768 }]
         jobs = [{ tasks = 600, duration-s = [45, 60, 75] },
                 { submit-s = 5, repeat = 30, every-s = 40, duration-s = 20 }]",
    ));
    let drf = outcomes[0].job_time.mean.seconds();
    for outcome in &outcomes[1..] {
        let times = outcome.job_time.mean.seconds() / drf;
        let is_right = if outcome.policy.ends_with("fifo") { times > 10.0 } else { times <= 1.2 };
        assert!(is_right, "under {} jobs take {times} times as long", outcome.policy);
    }
}
