//! `cargo xtask fuzz` builds and runs this.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use spinnery_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn write_samples() {
    let corpus = PathBuf::from(std::env::var_os("FUZZ_CORPUS").expect("FUZZ_CORPUS is set"));
    for (number, sample) in (TARGET.samples)().into_iter().enumerate() {
        std::fs::write(corpus.join(format!("sample-{number}")), sample).expect("it is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_samples(), |input: &[u8]| {
    (TARGET.run)(input);
});
