//! The libFuzzer program that `cargo xtask fuzz` builds and runs. Without `FUZZ_TARGET` it only
//! lists the targets.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use spinnery_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn prepare() {
    if std::env::var_os("FUZZ_TARGET").is_none() {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(0);
    }
    let corpus = PathBuf::from(std::env::var_os("FUZZ_CORPUS").expect("FUZZ_CORPUS is set"));
    for (number, sample) in (TARGET.samples)().into_iter().enumerate() {
        std::fs::write(corpus.join(format!("sample-{number}")), sample).expect("it is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| {
    (TARGET.run)(input);
});
