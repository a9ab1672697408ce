//! The seeds of the randomized tests.
//!
//! Each test has a fixed range of its own. `SEEDS=17..18 cargo test -p spinnery-schedulers` replays
//! one seed, and any other range runs fresh ones. A failure prints its seed.

/// Runs `test` for each of the seeds that `SEEDS` names, or else for `0..default_count`.
pub fn for_each_seed(default_count: u64, mut test: impl FnMut(u64)) {
    let seeds = match std::env::var("SEEDS") {
        Ok(wanted) => {
            let (first, end) = wanted.split_once("..").expect("SEEDS is FIRST..END");
            first.parse().unwrap()..end.parse().unwrap()
        }
        Err(_) => 0..default_count,
    };
    for seed in seeds {
        let _guard = PrintSeedOnPanic(seed);
        test(seed);
    }
}

/// Whether the tests run on their own seeds. Only then can a test require that its workloads, taken
/// together, have reached some case often enough.
pub fn are_seeds_default() -> bool {
    std::env::var_os("SEEDS").is_none()
}

struct PrintSeedOnPanic(u64);

impl Drop for PrintSeedOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the seed was {0}; replay it with SEEDS={0}..{1}", self.0, self.0 + 1);
        }
    }
}
