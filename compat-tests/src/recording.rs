//! The text format for what cases observed, and the comparison of one run with the recordings.
//!
//! ```text
//! == a-case
//! # A reason for the one observation that follows. Only spinnery.txt has them.
//! a label: its value
//! another label: a value
//!   | of two lines
//! ```
//!
//! A count written `~60` agrees with one that is larger or smaller by one.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};

const CONTINUATION: &str = "  |";

/// One labelled value that a case has observed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observation {
    label: String,
    value: String,
    /// Whether a comment comes directly before it.
    has_reason: bool,
}

/// The contents of an `apache.txt`, a `spinnery.txt` or a case's result file.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Recording {
    pub cases: BTreeMap<String, Vec<Observation>>,
}

impl Recording {
    /// A file that does not exist holds no cases.
    pub fn read(file: &Path) -> Result<Self> {
        match fs::read_to_string(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            text => Self::parse(&text?).with_context(|| file.display().to_string()),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let mut cases = BTreeMap::<String, Vec<Observation>>::new();
        let mut case = "";
        let mut has_reason = false;
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            if let Some(name) = line.strip_prefix("== ") {
                case = name.trim();
                has_reason = false;
                let earlier = cases.insert(case.to_owned(), Vec::new());
                ensure!(earlier.is_none(), "line {number}: {case} appears twice");
            } else if line.starts_with('#') {
                has_reason |= line.contains(char::is_alphabetic);
            } else {
                let seen = cases.get_mut(case).context("a line `== CASE` must come first");
                seen.and_then(|seen| add_line(seen, line.trim_end(), has_reason))
                    .with_context(|| format!("line {number}"))?;
                has_reason = false;
            }
        }
        Ok(Self { cases })
    }

    pub fn of(&self, case: &str) -> &[Observation] {
        self.cases.get(case).map_or(&[], Vec::as_slice)
    }
}

fn add_line(seen: &mut Vec<Observation>, line: &str, has_reason: bool) -> Result<()> {
    if let Some(more) = line.strip_prefix(CONTINUATION) {
        let last = seen.last_mut().context("there is no value to continue")?;
        last.value.push('\n');
        last.value.push_str(more.strip_prefix(' ').unwrap_or(more));
        return Ok(());
    }
    let Some((label, value)) = line.split_once(": ").or(line.strip_suffix(':').zip(Some("")))
    else {
        bail!("expected `LABEL: VALUE`");
    };
    ensure!(value_of(seen, label).is_none(), "the label `{label}` appears twice in one case");
    seen.push(Observation { label: label.to_owned(), value: value.to_owned(), has_reason });
    Ok(())
}

fn value_of<'a>(observations: &'a [Observation], label: &str) -> Option<&'a str> {
    observations.iter().find(|seen| seen.label == label).map(|seen| seen.value.as_str())
}

impl Display for Recording {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "# Recorded from Apache YARN 3.5.0 by `cargo xtask compat --record`.")?;
        for (case, observations) in &self.cases {
            writeln!(out, "\n== {case}")?;
            for Observation { label, value, .. } in observations {
                let text = format!("{label}: {}", value.replace('\n', "\n  | "));
                text.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))?;
            }
        }
        Ok(())
    }
}

/// Whether both values exist and are the same, counts marked `~` being allowed to differ by one.
fn agree(one: Option<&str>, other: Option<&str>) -> bool {
    fn split_count(part: &str) -> (Option<u64>, &str) {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
        (part[..part.len() - rest.len()].parse().ok(), rest)
    }
    let close = |(left, right)| match (split_count(left), split_count(right)) {
        ((Some(a), after_a), (Some(b), after_b)) => a.abs_diff(b) <= 1 && after_a == after_b,
        _ => left == right,
    };
    one.zip(other).is_some_and(|(one, other)| {
        let mut left = one.split('~');
        let mut right = other.split('~');
        left.clone().count() == right.clone().count()
            && left.next() == right.next()
            && left.zip(right).all(close)
    })
}

/// Everything wrong with `observed`, given what Apache YARN did and the differences marked for it.
pub fn compare(
    observed: &[Observation],
    apache: &[Observation],
    differences: &[Observation],
) -> Vec<String> {
    let mut faults = Vec::new();
    if apache.is_empty() && differences.is_empty() {
        faults.push("nothing is recorded for this case: run it with --record".to_owned());
    }
    for Observation { label, value, .. } in differences {
        let recorded = value_of(apache, label);
        if agree(recorded, Some(value)) || agree(recorded, value_of(observed, label)) {
            faults.push(format!("{label}: no longer differs; remove it from spinnery.txt"));
        }
    }
    let mut labels: Vec<&str> = Vec::new();
    for Observation { label, .. } in apache.iter().chain(differences).chain(observed) {
        if !labels.contains(&label.as_str()) {
            labels.push(label);
        }
    }
    for label in labels {
        let expected = value_of(differences, label).or(value_of(apache, label));
        let found = value_of(observed, label);
        if !agree(expected, found) {
            let [expected, found] = [expected, found]
                .map(|value| value.unwrap_or("(not observed)").replace('\n', "\n          | "));
            faults.push(format!("{label}\n  expected: {expected}\n  observed: {found}"));
        }
    }
    faults
}

/// A fault for each of a case's lines in spinnery.txt that lacks a reason of its own.
///
/// The lines of a `spinnery_only` case differ from nothing, so only the first needs a reason, which
/// is that of the whole case.
pub fn missing_reasons(differences: &[Observation], spinnery_only: bool) -> Vec<String> {
    let needing_reasons = if spinnery_only { 1 } else { differences.len() };
    let unexplained = differences.iter().take(needing_reasons).filter(|line| !line.has_reason);
    unexplained.map(|line| format!("{}: spinnery.txt gives no reason for it", line.label)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(observed: &str, apache: &str, differences: &str) -> Vec<String> {
        let [observed, apache, differences] = [observed, apache, differences]
            .map(|lines| Recording::parse(&format!("== case\n{lines}")).unwrap());
        compare(observed.of("case"), apache.of("case"), differences.of("case"))
    }

    #[test]
    fn a_recording_reads_back_as_written() {
        let text = "== a\nempty:\nlines: one: 1\n  |\n  |  indented\n== b\nstate: NEW\n";
        let recording = Recording::parse(text).unwrap();
        assert_eq!(value_of(recording.of("a"), "lines"), Some("one: 1\n\n indented"));
        assert_eq!(Recording::parse(&recording.to_string()).unwrap(), recording);
        assert_eq!(Recording::parse(&text.replace('\n', " \r\n")).unwrap(), recording);
    }

    #[test]
    fn changed_missing_and_extra_observations_are_faults() {
        assert_eq!(faults("a: 1\nb: 2", "a: 1\nb: 2", ""), [""; 0]);
        assert_eq!(
            faults("a: 2\nc: 3", "a: 1\nb: 2", ""),
            [
                "a\n  expected: 1\n  observed: 2",
                "b\n  expected: 2\n  observed: (not observed)",
                "c\n  expected: (not observed)\n  observed: 3",
            ]
        );
    }

    #[test]
    fn a_difference_must_still_differ() {
        assert_eq!(faults("a: 2", "a: 1", "# why\na: 2"), [""; 0]);

        assert!(faults("a: 1", "a: 1", "# why\na: 2")[0].contains("no longer differs"));
        assert!(faults("a: 2", "a: 2", "# why\na: 2")[0].contains("no longer differs"));
    }

    fn labels_without_reason(lines: &str, spinnery_only: bool) -> String {
        let differences = Recording::parse(&format!("# A heading.\n== case\n{lines}")).unwrap();
        let faults = missing_reasons(differences.of("case"), spinnery_only);
        faults.iter().map(|fault| &fault[..1]).collect()
    }

    #[test]
    fn each_difference_needs_a_reason_of_its_own() {
        assert_eq!(
            labels_without_reason("# why\n# and why\na: 1\n  | more\n# why\nb: 2", false),
            ""
        );
        assert_eq!(labels_without_reason("# why\na: 1\nb: 2\n# why\nc: 3\nd: 4", false), "bd");
        assert_eq!(labels_without_reason("a: 1\n#\nb: 2", false), "ab");
    }

    #[test]
    fn a_case_without_a_counterpart_needs_one_reason() {
        assert_eq!(labels_without_reason("# why\na: 1\nb: 2", true), "");
        assert_eq!(labels_without_reason("a: 1\nb: 2", true), "a");
    }

    /// This needs no Java, and so also covers the slow suites. A case that `apache.txt` lacks is
    /// taken to be `spinnery_only`.
    #[test]
    fn the_committed_differences_all_have_reasons() {
        for suite in crate::suite::Suite::all().unwrap() {
            let apache = Recording::read(&suite.recording_file()).unwrap();
            for (case, lines) in Recording::read(&suite.differences_file()).unwrap().cases {
                let faults = missing_reasons(&lines, !apache.cases.contains_key(&case));
                assert_eq!(faults, [""; 0], "in {}/{case}", suite.name);
            }
        }
    }

    #[test]
    fn only_marked_counts_may_differ_and_only_by_one() {
        let agrees = |observed| faults(observed, "held: 7 a ~9, b ~40, c 0", "").is_empty();
        assert!(agrees("held: 7 a ~10, b ~39, c 0"));
        assert!(!agrees("held: 7 a ~11, b ~40, c 0"));
        assert!(!agrees("held: 8 a ~9, b ~40, c 0"));
        assert!(!agrees("held: 7 a ~9, d ~40, c 0"));
        assert!(!agrees("held: 7 a ~9, b ~40, c ~1"));
    }

    #[test]
    fn a_case_without_a_recording_fails() {
        assert!(faults("", "", "")[0].contains("nothing is recorded"));
    }

    #[test]
    fn a_malformed_file_is_refused_with_its_line() {
        for text in ["\na: 1", "== a\nno value", "== a\n  | more", "== a\n== a"] {
            assert!(format!("{:#}", Recording::parse(text).unwrap_err()).starts_with("line 2"));
        }
    }
}
