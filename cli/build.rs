//! Helpers run this program anew: for each fetch, and for each container of another user. Loaded at
//! a random address, it would each time rewrite, and so own, most of a megabyte of tables that it
//! never reads. Libraries, heap and stack stay random, and so does the setuid executor.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A statically linked program has start-up code that goes with its kind.
    if !std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|it| it.contains("crt-static")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
