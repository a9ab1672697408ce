//! Checks that the modules directly under `src` form layers in the two daemons and the scheduler:
//! no module imports itself through others.
//!
//! Code under `#[cfg(test)]` does not count, since a unit test may use a higher layer as a fixture.

mod graph;
mod imports;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use compat_tests::workspace_directory;

use imports::read_graph;

fn assert_no_cycles(package: &str) {
    let source = workspace_directory().join(package).join("src");
    let graph = read_graph(&|file| fs::read_to_string(source.join(file)).ok()).unwrap();
    assert!(!graph.is_empty(), "no import was found in {package}");
    let cycles: Vec<_> = graph.cycles().iter().map(|cycle| graph.explain(cycle)).collect();
    assert!(cycles.is_empty(), "modules of {package} import each other:\n{}", cycles.concat());
}

#[test]
fn the_nodemanager_has_no_import_cycle() {
    assert_no_cycles("nodemanager");
}

#[test]
fn the_resourcemanager_has_no_import_cycle() {
    assert_no_cycles("resourcemanager");
}

#[test]
fn the_schedulers_have_no_import_cycle() {
    assert_no_cycles("schedulers");
}

fn graph_of(files: &[(&str, &str)]) -> anyhow::Result<graph::Graph> {
    let files: BTreeMap<_, _> = files.iter().map(|&(name, text)| (Path::new(name), text)).collect();
    read_graph(&|file| files.get(file).map(|text| text.to_string()))
}

fn cycles_in(files: &[(&str, &str)]) -> Vec<String> {
    graph_of(files).unwrap().cycles().iter().map(|cycle| cycle.join(" ")).collect()
}

/// Whether `code`, as the module `a`, imports `b`. The module `b` imports `a`.
fn imports_b(root: &str, code: &str) -> bool {
    let root = format!("mod a; mod b; mod c {{}} {root}");
    let b = "use crate::a; pub struct B; pub fn f() {}";
    cycles_in(&[("lib.rs", &root), ("a.rs", code), ("b.rs", b)]) == ["a b"]
}

#[test]
fn every_form_of_path_to_another_module_counts() {
    for code in [
        "use crate::b;",
        "use crate::b::*;",
        "use crate::{c, b::B as Other};",
        "use crate::{c::{self}, b::{self, B}};",
        "use super::b::B;",
        "mod inner { use super::super::b::B; }",
        "mod inner { use super::{super::b}; }",
        "fn g() { use crate::b::f; }",
        "fn g() { crate::b::f() }",
        "struct A(Vec<super::b::B>);",
        "impl From<crate::b::B> for A {}",
        r#"fn g() { println!("{:?}", [crate::b::f()]) }"#,
        "macro_rules! m { () => { $crate::b::f() } }",
        "m! { use crate::{c, b::B}; }",
        r#"struct A(#[serde(with = "crate::b")] u8);"#,
        "use super::*; fn g() { b::f() }",
        "#[cfg(not(test))] use crate::b;",
    ] {
        assert!(imports_b("", code), "{code}");
    }
}

#[test]
fn a_name_in_the_root_stands_for_the_module_that_it_comes_from() {
    assert!(imports_b("pub use b::B;", "use crate::B;"));
    assert!(imports_b("use self::b::{f as g};", "fn h() { crate::g() }"));
    assert!(imports_b("pub use crate::b::*;", "use super::B;"));
    assert!(imports_b("use b::B; use B as Again;", "use crate::Again;"));
    assert!(!imports_b("pub use b::*; struct Own;", "use crate::Own;"));
    assert!(!imports_b("use std::sync::Arc as B;", "use crate::B;"));
}

#[test]
fn other_paths_and_tests_do_not_count() {
    for code in [
        "mod b {} use self::b; fn g() { b::f() }",
        "mod b {} mod inner { use super::b; }",
        "use other_crate::b;",
        "pub(super) struct A; pub(crate) fn b() {}",
        "/// See [`crate::b`].\nconst TEXT: &str = \"crate::b\";",
        "#[cfg(test)] mod tests { use crate::b; }",
        "#[cfg(test)] mod tests;",
        "impl A { #[cfg(test)] fn g() { crate::b::f() } }",
    ] {
        assert!(!imports_b("", code), "{code}");
    }
}

#[test]
fn a_longer_cycle_through_nested_files_is_named_once() {
    let files = [
        ("lib.rs", "mod a; mod b; mod c; mod d;"),
        ("a/mod.rs", "mod inner; use crate::a::inner::X;"),
        ("a/inner.rs", "use super::super::b::B;"),
        ("b.rs", "mod inline { mod deep; }"),
        ("b/inline/deep.rs", "use crate::c;"),
        ("c.rs", "use crate::{a::A, d};"),
        ("d.rs", ""),
    ];
    let graph = graph_of(&files).unwrap();
    let explained: Vec<_> = graph.cycles().iter().map(|cycle| graph.explain(cycle)).collect();
    let expected = "a -> b -> c -> a\n  \
        a/inner.rs uses super::super::b::B\n  \
        b/inline/deep.rs uses crate::c\n  \
        c.rs uses crate::a::A\n";
    assert_eq!(explained, [expected]);
}

#[test]
fn layers_are_no_cycle() {
    let root = "mod top { use crate::{left, right}; } mod left { use crate::base; }
        mod right { use crate::base; } mod base {}";
    assert_eq!(cycles_in(&[("lib.rs", root)]), [""; 0]);
}

#[test]
fn a_module_that_cannot_be_read_is_an_error() {
    assert!(graph_of(&[("lib.rs", "mod absent;")]).is_err());
    assert!(graph_of(&[("lib.rs", "mod a;"), ("a.rs", "fn (")]).is_err());
}
