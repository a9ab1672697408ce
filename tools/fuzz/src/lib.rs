//! The targets of `cargo xtask fuzz`. A target may reject any input, but must never panic.

mod calls;
mod cookies;
mod delegation;
mod files;
mod keystores;
mod names;
mod secrets;
mod streams;
mod wrapping;

/// One fuzz target, with its seed inputs.
pub struct Target {
    pub name: &'static str,
    /// Returns whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
    /// Valid inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 16] = [
    Target { name: "frames", run: streams::frames, samples: streams::frame_samples },
    Target { name: "sasl", run: streams::sasl, samples: streams::sasl_samples },
    Target { name: "credentials", run: secrets::run, samples: secrets::samples },
    Target { name: "wrapped", run: wrapping::wrapped, samples: wrapping::wrapped_samples },
    Target { name: "replies", run: wrapping::replies, samples: wrapping::reply_samples },
    Target { name: "principals", run: names::principals, samples: names::principal_samples },
    Target { name: "auth-to-local", run: names::auth_to_local, samples: names::rule_samples },
    Target {
        name: "delegation-tokens",
        run: delegation::identifiers,
        samples: delegation::identifier_samples,
    },
    Target {
        name: "tokens-conf",
        run: delegation::tokens_conf,
        samples: delegation::tokens_conf_samples,
    },
    Target { name: "cookies", run: cookies::run, samples: cookies::samples },
    Target { name: "keystores", run: keystores::keystores, samples: keystores::keystore_samples },
    Target {
        name: "certificates",
        run: keystores::certificates,
        samples: keystores::certificate_samples,
    },
    Target { name: "calls", run: calls::run, samples: calls::samples },
    Target { name: "xml", run: files::xml, samples: files::xml_samples },
    Target { name: "files", run: files::files, samples: files::file_samples },
    Target { name: "keys", run: files::keys, samples: files::key_samples },
];

#[test]
fn every_target_accepts_its_samples_and_refuses_noise() {
    for Target { name, run, samples } in TARGETS {
        let samples = samples();
        assert!(!samples.is_empty(), "{name}");
        for sample in samples {
            assert!(run(&sample), "{name}: {}", sample.escape_ascii());
        }
        assert!(!run(b"\0\xff<wool"), "{name}");
    }
}
