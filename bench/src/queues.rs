//! One tree of queues, written for either scheduler.

use std::fmt::Write;

pub const PARENTS: usize = 10;
const LEAVES_PER_PARENT: usize = 20;
pub const LEAVES: usize = PARENTS * LEAVES_PER_PARENT;

pub type Keys = Vec<(String, String)>;

pub fn keys<const N: usize>(pairs: [(&str, &str); N]) -> Keys {
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

fn weight(number: usize) -> usize {
    1 + number % 3
}

pub fn path(leaf: usize) -> String {
    format!("root.p{}.q{}", leaf % PARENTS, leaf / PARENTS)
}

/// The part of the cluster that is a leaf's when all are busy.
pub fn due(leaf: usize) -> f64 {
    let part = |number, of| weight(number) as f64 / (0..of).map(weight).sum::<usize>() as f64;
    part(leaf % PARENTS, PARENTS) * part(leaf / PARENTS, LEAVES_PER_PARENT)
}

/// For capacity-scheduler.xml, without the keys' common prefix.
pub fn capacity() -> Keys {
    let mut all = Keys::new();
    let mut parent = |path: &str, letter: char, count: usize| {
        let names = Vec::from_iter((0..count).map(|number| format!("{letter}{number}")));
        all.push((format!("{path}.queues"), names.join(",")));
        for (number, name) in names.iter().enumerate() {
            all.push((format!("{path}.{name}.capacity"), format!("{}w", weight(number))));
        }
    };
    parent("root", 'p', PARENTS);
    (0..PARENTS).for_each(|it| parent(&format!("root.p{it}"), 'q', LEAVES_PER_PARENT));
    for path in (0..LEAVES).map(path) {
        all.push((format!("{path}.ordering-policy"), "fair".into()));
        all.push((format!("{path}.user-limit-factor"), "-1".into()));
        all.push((format!("{path}.maximum-applications"), "20000".into()));
    }
    all
}

/// fair-scheduler.xml, with `ordering` in every queue.
pub fn fair(ordering: &str) -> String {
    let mut xml = format!(
        "<allocations><defaultQueueSchedulingPolicy>{ordering}</defaultQueueSchedulingPolicy>\
         <queueMaxAMShareDefault>-1.0</queueMaxAMShareDefault>\n"
    );
    let open = |letter, number| {
        format!("<queue name=\"{letter}{number}\"><weight>{}</weight>", weight(number))
    };
    for parent in 0..PARENTS {
        let leaves: String = (0..LEAVES_PER_PARENT).map(|it| open('q', it) + "</queue>").collect();
        let _ = writeln!(xml, "{}{leaves}</queue>", open('p', parent));
    }
    xml + "</allocations>\n"
}
