//! Renders a snapshot for `top`, and handles the keys that sort it and choose its columns.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use spinnery_protocol::wire::ApplicationReport;
use spinnery_protocol::wire::queue_info::QueueStatistics;

use super::{LowerTierTotals, Snapshot};
use crate::terminal::escape_to_one_line;
use crate::yarn::java;

/// The index of the line with the column headers. The line before it is empty, unless the queues
/// use the lower tier.
pub const HEADER_LINE: usize = 7;
const MINUTE_MS: i64 = 60_000;
const HELP: [&str; 7] = [
    "s  Choose the column to sort by",
    "f  Choose the columns to show",
    "R  Reverse the order",
    "h  Show this",
    "q  Quit",
    "",
    "Any key returns.",
];

/// One value in the table. Cells sort by their number, and then by their text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cell {
    sort_key: i64,
    text: String,
}

/// A column of the table of applications.
struct Column {
    key: char,
    header: &'static str,
    /// The width in characters. A negative width aligns the column to the left.
    width: isize,
    meaning: &'static str,
    /// Computes the cell from an application's report and the current time.
    cell: fn(&ApplicationReport, i64) -> Cell,
}

macro_rules! columns {
    ($($key:literal, $header:literal, $width:literal, $meaning:literal, $cell:expr;)+) => {
        [$(Column { key: $key, header: $header, width: $width, meaning: $meaning, cell: $cell },)+]
    };
}

const COLUMNS: [Column; 16] = columns! {
    'a', "APPLICATIONID", 31, "The id", |app, _| text(&app.application_id.decode().to_string());
    'u', "USER", -10, "The user", |app, _| text(app.user());
    't', "TYPE", 10, "The type", |app, _| text(&app.application_type().to_lowercase());
    'q', "QUEUE", 10, "The queue", |app, _| text(app.queue());
    'l', "PRIOR", 5, "The priority", |app, _| count(app.priority.priority());
    'c', "#CONT", 7, "Containers", |app, _| count(app.app_resource_usage.num_used_containers());
    'r', "#RCONT", 7, "Reserved containers", |app, _| count(app.app_resource_usage.num_reserved_containers());
    'v', "VCORES", 7, "Vcores", |app, _| count(app.app_resource_usage.used_resources.virtual_cores());
    'o', "RVCORES", 7, "Reserved vcores", |app, _| count(app.app_resource_usage.reserved_resources.virtual_cores());
    'm', "MEM", 7, "Memory", |app, _| gigabytes(app.app_resource_usage.used_resources.memory());
    'w', "RMEM", 7, "Reserved memory", |app, _| gigabytes(app.app_resource_usage.reserved_resources.memory());
    's', "VCORESECS", 10, "Vcore-seconds", |app, _| count(app.app_resource_usage.vcore_seconds());
    'y', "MEMSECS", 10, "GB-seconds", |app, _| count(app.app_resource_usage.memory_seconds() / 1024);
    'p', "%PROGR", 6, "Progress", |app, _| percent(app.progress());
    'i', "TIME", 10, "Days, hours and minutes", |app, now| age(now.saturating_sub(app.start_time()));
    'n', "NAME", 0, "The name", |app, _| text(app.name());
};

fn text(text: &str) -> Cell {
    Cell { sort_key: 0, text: escape_to_one_line(text) }
}

fn count(count: impl Into<i64>) -> Cell {
    let count = count.into();
    Cell { sort_key: count, text: count.to_string() }
}

fn gigabytes(megabytes: i64) -> Cell {
    Cell { sort_key: megabytes, text: format!("{}G", megabytes / 1024) }
}

fn percent(fraction: f32) -> Cell {
    Cell { sort_key: (fraction * 1e6) as i64, text: format!("{:.2}", fraction * 100.0) }
}

fn age(millis: i64) -> Cell {
    let [days, hours, minutes] = days_hours_minutes(millis);
    Cell { sort_key: millis, text: format!("{days:02}:{hours:02}:{minutes:02}") }
}

fn days_hours_minutes(millis: i64) -> [i64; 3] {
    let minutes = millis.max(0) / MINUTE_MS;
    [minutes / (24 * 60), minutes / 60 % 24, minutes % 60]
}

#[derive(Clone, Copy, PartialEq)]
enum Page {
    Applications,
    Sorting,
    Columns,
    Help,
}

/// The display's state: the current page, the sort order and the hidden columns.
pub struct View {
    page: Page,
    sorted_by: &'static Column,
    is_ascending: bool,
    hidden: BTreeSet<char>,
}

impl Default for View {
    fn default() -> Self {
        let sorted_by = COLUMNS.iter().find(|column| column.key == 'c').unwrap_or(&COLUMNS[0]);
        View { page: Page::Applications, sorted_by, is_ascending: false, hidden: BTreeSet::new() }
    }
}

impl View {
    pub fn shows_applications(&self) -> bool {
        self.page == Page::Applications
    }

    /// Handles a key, and breaks if the user quits.
    pub fn press(&mut self, key: char) -> ControlFlow<()> {
        let key = key.to_ascii_lowercase();
        match (self.page, key, COLUMNS.iter().find(|column| column.key == key)) {
            (Page::Applications, 'q', _) => return ControlFlow::Break(()),
            (Page::Applications, 's', _) => self.page = Page::Sorting,
            (Page::Applications, 'f', _) => self.page = Page::Columns,
            (Page::Applications, 'h', _) => self.page = Page::Help,
            (Page::Applications, 'r', _) => self.is_ascending = !self.is_ascending,
            (Page::Sorting, _, Some(column)) => {
                self.sorted_by = column;
                self.page = Page::Applications;
            }
            (Page::Columns, _, Some(_)) => self.hidden = &self.hidden ^ &BTreeSet::from([key]),
            _ => self.page = Page::Applications,
        }
        ControlFlow::Continue(())
    }

    pub fn lines(&self, snapshot: &Snapshot, [rows, cols]: [usize; 2]) -> Vec<String> {
        let lines = match self.page {
            Page::Applications => [summary(snapshot), self.table(snapshot, rows)].concat(),
            Page::Sorting => {
                menu("Sort by which? Space returns.", |column| column.key == self.sorted_by.key)
            }
            Page::Columns => menu("Show or hide which? Space returns.", |column| {
                !self.hidden.contains(&column.key)
            }),
            Page::Help => HELP.map(String::from).into(),
        };
        lines.iter().map(|line| line.chars().take(cols.saturating_sub(1)).collect()).collect()
    }

    fn table(&self, snapshot: &Snapshot, rows: usize) -> Vec<String> {
        let mut applications: Vec<_> = snapshot.applications.iter().collect();
        applications.sort_by_cached_key(|app| {
            ((self.sorted_by.cell)(app, snapshot.now), app.application_id.decode())
        });
        if !self.is_ascending {
            applications.reverse();
        }
        let shown = applications.iter().take(rows.saturating_sub(HEADER_LINE + 2));
        let lines = shown.map(|app| self.line(|column| (column.cell)(app, snapshot.now).text));
        [self.line(|column| column.header.to_owned())].into_iter().chain(lines).collect()
    }

    fn line(&self, text_of: impl Fn(&Column) -> String) -> String {
        let padded = |column: &Column| match (text_of(column), column.width.unsigned_abs()) {
            (text, width) if column.width < 0 => format!("{text:<width$}"),
            (text, width) => format!("{text:>width$}"),
        };
        let shown = COLUMNS.iter().filter(|column| !self.hidden.contains(&column.key));
        shown.map(padded).collect::<Vec<_>>().join(" ")
    }
}

fn menu(title: &str, is_marked: impl Fn(&Column) -> bool) -> Vec<String> {
    let line = |column: &Column| {
        let mark = if is_marked(column) { '*' } else { ' ' };
        format!("{mark} {}  {:15}{}", column.key, column.header, column.meaning)
    };
    [title.to_owned(), String::new()].into_iter().chain(COLUMNS.iter().map(line)).collect()
}

fn summary(snapshot: &Snapshot) -> Vec<String> {
    let listed = |counts: &[(&str, i64)], unit: i64| {
        Vec::from_iter(counts.iter().map(|(name, count)| format!("{} {name}", count / unit)))
            .join(", ")
    };
    let [days, hours, minutes] = days_hours_minutes(
        snapshot.started_at.map_or(0, |started_at| snapshot.now.saturating_sub(started_at)),
    );
    let [applications, memory, vcores, containers] = snapshot.queue_counts();
    vec![
        format!(
            "YARN top - {}, up {days}d, {hours}:{minutes}, {} active users, queue(s): {}",
            java::local(snapshot.now).strftime("%H:%M:%S"),
            snapshot.sum(QueueStatistics::num_active_users),
            escape_to_one_line(&snapshot.queue_names)
        ),
        format!("NodeManager(s): {}", listed(&snapshot.node_counts(), 1)),
        format!("Queue(s) Applications: {}", listed(&applications, 1)),
        format!("Queue(s) Mem(GB): {}", listed(&memory, 1024)),
        format!("Queue(s) VCores: {}", listed(&vcores, 1)),
        format!("Queue(s) Containers: {}", listed(&containers, 1)),
        snapshot.lower_tier().map(lower_tier_line).unwrap_or_default(),
    ]
}

fn lower_tier_line(totals: LowerTierTotals) -> String {
    format!(
        "Queue(s) Lower tier: {} GB, {} vcores, {} containers, {} pending, {} evicted",
        totals.memory_mb / 1024,
        totals.vcores,
        totals.containers,
        totals.pending_containers,
        totals.evicted_containers
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_reverse_hide_and_quit() {
        let named =
            |name: &str| ApplicationReport { name: Some(name.into()), ..Default::default() };
        let snapshot = Snapshot {
            now: 0,
            started_at: None,
            queue_names: "root".into(),
            nodes: Default::default(),
            queues: Vec::new(),
            lower_tiers: Vec::new(),
            applications: ["b", "c\x1b[2J", "a"].map(named).into(),
        };
        let mut view = View::default();
        let mut after = |keys: &str| {
            keys.chars().for_each(|key| assert!(view.press(key).is_continue()));
            view.lines(&snapshot, [11, 80]).split_off(HEADER_LINE)
        };
        assert_eq!(after("snfautqlcrvomwsypi "), ["NAME", "c\\u{1b}[2J", "b"]);
        assert_eq!(after("R"), ["NAME", "a", "b"]);
        assert!(view.press('q').is_break());
    }
}
