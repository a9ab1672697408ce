//! Finds the imports between a crate's top-level modules in its source.
//!
//! An import is any path that reaches the crate's root, by `crate::` or by enough `super::`, and
//! goes on to another module or to a name that the root takes from one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, ItemMod, ItemUse, LitStr, Meta, UseTree};

use crate::graph::Graph;

/// The last segment of a glob import.
const GLOB: &str = "*";

/// Returns the text of a file, given its path below `src`.
type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

pub fn read_graph(read_file: ReadFile) -> Result<Graph> {
    let file = Path::new("lib.rs");
    let text = read_file(file).context("there is no lib.rs")?;
    let mut modules = Vec::new();
    read_module(read_file, Vec::new(), file, &syn::parse_file(&text)?.items, &mut modules)?;

    let mut graph = Graph::default();
    for module in &modules {
        let Some(importer) = module.path.first() else { continue };
        for path in &module.used_paths {
            let root_name = module.root_name_in(path);
            if let Some(imported) = root_name.and_then(|name| owner_of(name, &modules)) {
                let example = format!("{} uses {}", module.file.display(), path.join("::"));
                graph.add(importer, imported, example);
            }
        }
    }
    Ok(graph)
}

/// What one module declares and uses, without its submodules' contents.
#[derive(Default)]
struct Module {
    /// The names of the modules from the root down to this one. It is empty for the root.
    path: Vec<String>,
    file: PathBuf,
    /// The names of the items that the module defines.
    defined: BTreeSet<String>,
    uses: Vec<Use>,
    /// The segments of every path in the module's code, including those of `uses`.
    used_paths: Vec<Vec<String>>,
    submodules: Vec<ItemMod>,
}

/// One leaf of a `use` declaration.
struct Use {
    /// The name that it brings into scope, or [`GLOB`].
    name: String,
    path: Vec<String>,
}

/// Adds a module and, after it, all its descendants to `modules`.
fn read_module(
    read_file: ReadFile,
    path: Vec<String>,
    file: &Path,
    items: &[Item],
    modules: &mut Vec<Module>,
) -> Result<()> {
    let mut module = Module { path: path.clone(), file: file.to_owned(), ..Module::default() };
    module.defined = items.iter().filter_map(name_of).collect();
    items.iter().for_each(|item| module.visit_item(item));
    let submodules = std::mem::take(&mut module.submodules);
    modules.push(module);

    for submodule in submodules {
        let path = [&path[..], &[submodule.ident.to_string()]].concat();
        if let Some((_, items)) = &submodule.content {
            read_module(read_file, path, file, items, modules)?;
            continue;
        }
        let stem = PathBuf::from_iter(&path);
        let (file, text) = [stem.with_extension("rs"), stem.join("mod.rs")]
            .into_iter()
            .find_map(|file| read_file(&file).map(|text| (file, text)))
            .with_context(|| format!("the module {} has no file", path.join("::")))?;
        let parsed = syn::parse_file(&text).with_context(|| file.display().to_string())?;
        read_module(read_file, path, &file, &parsed.items, modules)?;
    }
    Ok(())
}

/// The top-level module that a name in the crate's root is, or is imported from.
fn owner_of<'a>(name: &str, modules: &'a [Module]) -> Option<&'a str> {
    let root = &modules[0];
    if let Some(module) = modules.iter().find(|module| module.path == [name]) {
        return Some(&module.path[0]);
    }
    if root.defined.contains(name) {
        return None;
    }
    let below_root = |path: &'a [String]| match path {
        [first, rest @ ..] if first == "crate" || first == "self" => rest,
        _ => path,
    };
    if let Some(import) = root.uses.iter().find(|import| import.name == name) {
        let source = below_root(&import.path).first()?;
        // `use anyhow::anyhow` has its source's name, and is another crate's.
        return if source == name { None } else { owner_of(source, modules) };
    }
    root.uses.iter().filter(|import| import.name == GLOB).find_map(|glob| {
        let (_, source) = below_root(&glob.path).split_last()?;
        let module = modules.iter().find(|module| module.path == source)?;
        if module.declares(name) { module.path.first().map(String::as_str) } else { None }
    })
}

impl Module {
    fn declares(&self, name: &str) -> bool {
        self.defined.contains(name) || self.uses.iter().any(|import| import.name == name)
    }

    /// The name in the crate's root through which `path` leads, if it leads through one.
    fn root_name_in<'a>(&self, path: &'a [String]) -> Option<&'a str> {
        let name = match self.after_root(path) {
            Some(rest) => rest.first()?,
            None if self.imports_whole_root() && !self.declares(path.first()?) => &path[0],
            None => return None,
        };
        Some(name)
    }

    /// The rest of `path` after its `crate::`, or after the `super::` that reaches the root.
    fn after_root<'a>(&self, path: &'a [String]) -> Option<&'a [String]> {
        let path = if path.first()? == "self" { &path[1..] } else { path };
        if path.first()? == "crate" {
            return Some(&path[1..]);
        }
        let levels = path.iter().take_while(|segment| *segment == "super").count();
        (levels == self.path.len()).then(|| &path[levels..])
    }

    fn imports_whole_root(&self) -> bool {
        self.uses
            .iter()
            .any(|import| self.after_root(&import.path).is_some_and(|rest| rest == [GLOB]))
    }

    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(path) => {
                return self.add_use(&[prefix, &[path.ident.to_string()]].concat(), &path.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(prefix, tree));
            }
            UseTree::Name(leaf) => (leaf.ident.to_string(), leaf.ident.to_string()),
            UseTree::Rename(leaf) => (leaf.ident.to_string(), leaf.rename.to_string()),
            UseTree::Glob(_) => (GLOB.to_owned(), GLOB.to_owned()),
        };
        let path = if last == "self" { prefix.to_vec() } else { [prefix, &[last]].concat() };
        let name = if name == "self" { path.last().cloned().unwrap_or(name) } else { name };
        self.used_paths.push(path.clone());
        self.uses.push(Use { name, path });
    }

    /// Finds the paths in the arguments of a macro or an attribute, which have no fixed syntax.
    /// `prefix` is the path before the braces, if these tokens are a group of a `use`.
    fn add_paths_in(&mut self, tokens: TokenStream, prefix: &[String]) {
        let mut path = prefix.to_vec();
        // The colons since the last segment. Two of them continue the path.
        let mut colons = 2;
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => colons += 1,
                TokenTree::Ident(segment) => {
                    if colons != 2 {
                        self.end_path(&mut path, prefix);
                    }
                    path.push(segment.to_string());
                    colons = 0;
                }
                TokenTree::Group(group) if colons == 2 && group.delimiter() == Delimiter::Brace => {
                    self.add_paths_in(group.stream(), &path);
                    colons = 0;
                }
                other => {
                    self.end_path(&mut path, prefix);
                    colons = 0;
                    if let TokenTree::Group(group) = other {
                        self.add_paths_in(group.stream(), &[]);
                    }
                }
            }
        }
        self.end_path(&mut path, prefix);
    }

    fn end_path(&mut self, path: &mut Vec<String>, prefix: &[String]) {
        let ended = std::mem::replace(path, prefix.to_vec());
        // A lone word among tokens is more often a variable than a module.
        if ended.len() > 1 {
            self.used_paths.push(ended);
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        if !is_for_tests(attributes_of(item)) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_for_tests(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, submodule: &ItemMod) {
        self.submodules.push(submodule.clone());
    }

    fn visit_item_use(&mut self, declaration: &ItemUse) {
        self.add_use(&[], &declaration.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.used_paths
            .push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        self.visit_path(&invocation.path);
        self.add_paths_in(invocation.tokens.clone(), &[]);
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        let Meta::List(list) = &attribute.meta else { return };
        self.add_paths_in(list.tokens.clone(), &[]);
        // serde takes paths as strings.
        for token in list.tokens.clone() {
            if let Ok(path) = syn::parse2::<LitStr>(token.into()).and_then(|text| text.parse()) {
                self.visit_path(&path);
            }
        }
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        matches!(&attribute.meta, Meta::List(list)
            if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
    })
}

fn attributes_of(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Mod(item) => &item.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}
