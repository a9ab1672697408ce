//! The settings of the MRYARN, QKnober and FLEX policies. Every kind of file spells their
//! parameters alike, so they are parsed here, by name.

use std::fmt;
use std::time::Duration;

use super::Ordering;
use super::spelling::nearest;
use crate::values::{Kind, TimeSpan, list, trim};

/// The names of the orderings that take the parameters in this file.
pub const POLICY_NAMES: [&str; 3] = ["mryarn", "qknober", "flex"];
const MAX_CANDIDATES: usize = 8;

const MAX_WAIT: Option<Duration> = Some(Duration::from_mins(10));
const YEAR: Duration = Duration::from_hours(365 * 24);

/// How a policy keeps and reads its ledger, the record of what a queue's children or a leaf's users
/// have used over time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LedgerSettings {
    /// The time in which the ledger forgets half of past use. `None` forgets nothing.
    pub half_life: Option<Duration>,
    /// How far decisions look ahead.
    pub quantum: Duration,
}

/// The order of one user's applications in a leaf. A higher priority goes first under both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ApplicationOrder {
    /// The lowest dominant share first, so that a small job does not wait for a large one to end.
    #[default]
    Fair,
    /// The oldest first.
    Fifo,
}

/// The settings of MRYARN, which repays those who have lent their idle share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mryarn {
    /// The fraction of its static share that a borrower keeps while it repays.
    pub floor: f64,
    pub history: LedgerSettings,
    /// A child that has held nothing for this long goes first; `None` is never.
    pub max_wait: Option<Duration>,
    pub application_order: ApplicationOrder,
}

/// The settings of QKnober, which trades a part of DRF's fairness for tighter packing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Qknober {
    /// The fraction of its DRF share that each child is guaranteed.
    pub knob: f64,
    /// A child that has held nothing for this long goes first; `None` is never.
    pub max_wait: Option<Duration>,
    pub application_order: ApplicationOrder,
}

/// The settings of FLEX, which periodically chooses the candidate ordering that best meets a goal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flex {
    pub candidates: Candidates,
    pub goal: Goal,
    /// How often FLEX chooses a candidate.
    pub epoch: Duration,
    pub history: LedgerSettings,
    /// A child that has held nothing for this long goes first; `None` is never.
    pub max_wait: Option<Duration>,
    pub application_order: ApplicationOrder,
}

/// The goal by which FLEX chooses among its candidates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The most efficiency for at most this fairness loss.
    MaxLoss(f64),
    /// The least loss for at least this much more efficiency than DRF's.
    MinGain(f64),
}

/// An ordering that FLEX may choose. It prints as it is written: `drf`, `qknober:0.75`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Candidate {
    Drf,
    Fair,
    Fifo,
    Utilization,
    PriorityUtilization,
    Mryarn { floor: f64 },
    Qknober { knob: f64 },
}

/// From one to eight different candidates, in their order of preference.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidates([Option<Candidate>; MAX_CANDIDATES]);

impl Ordering {
    /// The ordering with one of [`POLICY_NAMES`], in upper or lower case, and its default settings.
    pub fn policy(name: &str) -> Option<Ordering> {
        match name.to_ascii_lowercase().as_str() {
            "mryarn" => Some(Ordering::Mryarn(Mryarn::default())),
            "qknober" => Some(Ordering::Qknober(Qknober::default())),
            "flex" => Some(Ordering::Flex(Flex::default())),
            _ => None,
        }
    }

    /// Whether this is one of [`POLICY_NAMES`].
    pub fn is_policy(&self) -> bool {
        match self {
            Ordering::Mryarn(_) | Ordering::Qknober(_) | Ordering::Flex(_) => true,
            Ordering::Fifo
            | Ordering::Fair { .. }
            | Ordering::Drf { .. }
            | Ordering::Utilization
            | Ordering::PriorityUtilization => false,
        }
    }

    /// The settings of the ledger. An ordering without any has the defaults, so that a ledger
    /// exists when a refresh switches to an ordering that reads it.
    pub fn history(&self) -> LedgerSettings {
        match self {
            Ordering::Mryarn(Mryarn { history, .. }) | Ordering::Flex(Flex { history, .. }) => {
                *history
            }
            _ => LedgerSettings::default(),
        }
    }

    /// How long a child may hold nothing before it goes first; `None` means forever.
    pub fn max_wait(&self) -> Option<Duration> {
        match self {
            Ordering::Mryarn(Mryarn { max_wait, .. })
            | Ordering::Qknober(Qknober { max_wait, .. })
            | Ordering::Flex(Flex { max_wait, .. }) => *max_wait,
            _ => None,
        }
    }

    /// How one of [`POLICY_NAMES`] orders the applications of one user.
    pub fn application_order(&self) -> Option<ApplicationOrder> {
        match self {
            Ordering::Mryarn(Mryarn { application_order, .. })
            | Ordering::Qknober(Qknober { application_order, .. })
            | Ordering::Flex(Flex { application_order, .. }) => Some(*application_order),
            _ => None,
        }
    }

    /// The ordering's name in configuration files.
    pub fn name(&self) -> &'static str {
        match self {
            Ordering::Utilization => "utilization",
            Ordering::PriorityUtilization => "priority-utilization",
            Ordering::Fifo => "fifo",
            Ordering::Fair { .. } => "fair",
            Ordering::Drf { .. } => "drf",
            Ordering::Mryarn(_) => "mryarn",
            Ordering::Qknober(_) => "qknober",
            Ordering::Flex(_) => "flex",
        }
    }

    /// The names that [`Ordering::set`] takes.
    pub fn parameters(&self) -> &'static [&'static str] {
        match self {
            Ordering::Mryarn(_) => {
                &["floor", "half-life", "quantum", "max-wait", "application-order"]
            }
            Ordering::Qknober(_) => &["knob", "max-wait", "application-order"],
            Ordering::Flex(_) => &[
                "candidates",
                "max-loss",
                "min-gain",
                "epoch",
                "half-life",
                "quantum",
                "max-wait",
                "application-order",
            ],
            _ => &[],
        }
    }

    /// Sets a parameter from its text, or says what is wrong and what to write. Of `max-loss` and
    /// `min-gain`, the later replaces the earlier.
    pub fn set(&mut self, parameter: &str, text: &str) -> Result<(), String> {
        match (&mut *self, parameter) {
            (Ordering::Mryarn(mryarn), "floor") => mryarn.floor = fraction(text)?,
            (Ordering::Qknober(qknober), "knob") => qknober.knob = fraction(text)?,
            (Ordering::Flex(flex), "candidates") => flex.candidates = text.parse()?,
            (Ordering::Flex(flex), "max-loss") => flex.goal = Goal::MaxLoss(fraction(text)?),
            (Ordering::Flex(flex), "min-gain") => flex.goal = Goal::MinGain(fraction(text)?),
            (Ordering::Flex(flex), "epoch") => flex.epoch = finite_span(text)?,
            (
                Ordering::Mryarn(Mryarn { history, .. }) | Ordering::Flex(Flex { history, .. }),
                "half-life" | "quantum",
            ) => match parameter {
                "quantum" => history.quantum = finite_span(text)?,
                _ => history.half_life = span(text)?,
            },
            (
                Ordering::Mryarn(Mryarn { max_wait, .. })
                | Ordering::Qknober(Qknober { max_wait, .. })
                | Ordering::Flex(Flex { max_wait, .. }),
                "max-wait",
            ) => *max_wait = span(text)?,
            (
                Ordering::Mryarn(Mryarn { application_order, .. })
                | Ordering::Qknober(Qknober { application_order, .. })
                | Ordering::Flex(Flex { application_order, .. }),
                "application-order",
            ) => *application_order = text.parse()?,
            _ => {
                let known = self.parameters();
                let remedy = match (nearest(parameter, known.iter().copied()), known) {
                    (Some(meant), _) => format!("did you mean {meant}?"),
                    (None, []) => "remove it".to_owned(),
                    (None, _) => format!("it has {}", known.join(", ")),
                };
                return Err(format!("is not a parameter of {}; {remedy}", self.name()));
            }
        }
        Ok(())
    }

    /// Every parameter that is in force, as it would be written.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let of_history = |LedgerSettings { half_life, quantum }| {
            [("half-life", show_span(half_life)), ("quantum", show_span(Some(quantum)))]
        };
        let (mut settings, history, max_wait) = match *self {
            Ordering::Mryarn(Mryarn { floor, history, max_wait, .. }) => {
                (vec![("floor", floor.to_string())], Some(history), max_wait)
            }
            Ordering::Qknober(Qknober { knob, max_wait, .. }) => {
                (vec![("knob", knob.to_string())], None, max_wait)
            }
            Ordering::Flex(Flex { candidates, goal, epoch, history, max_wait, .. }) => {
                let candidates: Vec<String> =
                    candidates.iter().map(|candidate| candidate.to_string()).collect();
                let goal = match goal {
                    Goal::MaxLoss(loss) => ("max-loss", loss.to_string()),
                    Goal::MinGain(gain) => ("min-gain", gain.to_string()),
                };
                let epoch = ("epoch", show_span(Some(epoch)));
                (vec![("candidates", candidates.join(",")), goal, epoch], Some(history), max_wait)
            }
            _ => return Vec::new(),
        };
        settings.extend(history.into_iter().flat_map(of_history));
        settings.push(("max-wait", show_span(max_wait)));
        settings
            .extend(self.application_order().map(|order| ("application-order", order.to_string())));
        settings
    }
}

fn invalid(text: &str, expected: &str) -> String {
    crate::problem::invalid(trim(text), expected)
}

fn fraction(text: &str) -> Result<f64, String> {
    let number = trim(text).parse().ok().filter(|number| (0.0..=1.0).contains(number));
    number.map(f64::abs).ok_or_else(|| invalid(text, "a number from 0 to 1, such as 0.25"))
}

/// Parses a duration. A bare number counts seconds, and -1 means never.
fn span(text: &str) -> Result<Option<Duration>, String> {
    match trim(text) {
        "-1" => Ok(None),
        _ => finite_span(text).map(Some).map_err(|cause| cause + ", or -1 for never"),
    }
}

fn finite_span(text: &str) -> Result<Duration, String> {
    let span = TimeSpan::<1000>::parse(text).map_err(|expected| invalid(text, &expected))?;
    span.filter(|span| (Duration::from_secs(1)..=YEAR).contains(span))
        .ok_or_else(|| invalid(text, "a duration from 1s to 365d"))
}

fn show_span(span: Option<Duration>) -> String {
    let Some(millis) = span.map(|span| span.as_millis()) else { return "-1".to_owned() };
    let units = [("h", 3_600_000), ("m", 60_000), ("s", 1000)];
    let (name, unit) = units.into_iter().find(|(_, unit)| millis % unit == 0).unwrap_or(("ms", 1));
    format!("{}{name}", millis / unit)
}

impl std::str::FromStr for ApplicationOrder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match trim(text).to_ascii_lowercase().as_str() {
            "fair" => Ok(ApplicationOrder::Fair),
            "fifo" => Ok(ApplicationOrder::Fifo),
            _ => Err(invalid(text, "fair or fifo")),
        }
    }
}

impl fmt::Display for ApplicationOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ApplicationOrder::Fair => "fair",
            ApplicationOrder::Fifo => "fifo",
        })
    }
}

impl Candidates {
    pub fn iter(&self) -> impl Iterator<Item = Candidate> + use<> {
        self.0.into_iter().flatten()
    }
}

impl std::str::FromStr for Candidates {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut candidates = [None; MAX_CANDIDATES];
        for (position, word) in list(text).enumerate() {
            let candidate = Some(word.parse()?);
            if candidates.contains(&candidate) {
                return Err(format!("lists {} twice; remove one", crate::quoted(word)));
            }
            *candidates.get_mut(position).ok_or_else(|| {
                format!("lists more than {MAX_CANDIDATES} candidates; remove some")
            })? = candidate;
        }
        match candidates {
            [None, ..] => Err(invalid(text, "a list such as drf,qknober:0.5,fifo")),
            _ => Ok(Candidates(candidates)),
        }
    }
}

impl std::str::FromStr for Candidate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let (name, number) = lower.split_once(':').map_or((&*lower, None), |(a, b)| (a, Some(b)));
        let or = |default| number.map_or(Ok(default), fraction);
        Ok(match (trim(name), number) {
            ("drf", None) => Candidate::Drf,
            ("fair", None) => Candidate::Fair,
            ("fifo", None) => Candidate::Fifo,
            ("utilization", None) => Candidate::Utilization,
            ("priority-utilization", None) => Candidate::PriorityUtilization,
            ("mryarn", _) => Candidate::Mryarn { floor: or(Mryarn::default().floor)? },
            ("qknober", _) => Candidate::Qknober { knob: or(Qknober::default().knob)? },
            _ => {
                let expected = "drf, fair, fifo, utilization, priority-utilization, mryarn, \
                                mryarn:FLOOR, qknober or qknober:KNOB, with commas between";
                return Err(invalid(text, expected));
            }
        })
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Candidate::Drf => f.write_str("drf"),
            Candidate::Fair => f.write_str("fair"),
            Candidate::Fifo => f.write_str("fifo"),
            Candidate::Utilization => f.write_str("utilization"),
            Candidate::PriorityUtilization => f.write_str("priority-utilization"),
            Candidate::Mryarn { floor } => write!(f, "mryarn:{floor}"),
            Candidate::Qknober { knob } => write!(f, "qknober:{knob}"),
        }
    }
}

impl Default for LedgerSettings {
    fn default() -> Self {
        LedgerSettings {
            half_life: Some(Duration::from_hours(24)),
            quantum: Duration::from_mins(1),
        }
    }
}

impl Default for Mryarn {
    fn default() -> Self {
        Mryarn {
            floor: 0.25,
            history: LedgerSettings::default(),
            max_wait: MAX_WAIT,
            application_order: ApplicationOrder::default(),
        }
    }
}

impl Default for Qknober {
    fn default() -> Self {
        Qknober { knob: 0.75, max_wait: MAX_WAIT, application_order: ApplicationOrder::default() }
    }
}

impl Default for Flex {
    fn default() -> Self {
        let mut candidates = [None; MAX_CANDIDATES];
        let [most, half, none] = [0.75, 0.5, 0.0].map(|knob| Candidate::Qknober { knob });
        candidates[..5]
            .copy_from_slice(&[Candidate::Drf, most, half, none, Candidate::Fifo].map(Some));
        Flex {
            candidates: Candidates(candidates),
            goal: Goal::MaxLoss(0.1),
            epoch: Duration::from_secs(30),
            history: LedgerSettings::default(),
            max_wait: MAX_WAIT,
            application_order: ApplicationOrder::default(),
        }
    }
}
