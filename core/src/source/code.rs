//! The definitions in a syntax tree. The grammars' node kinds do not clash, so one table serves every language.

use std::ops::Range;

use tree_sitter::{Node, Tree};

use super::{Definition, Kind, whole_lines};

/// Definitions nested more deeply than this are not listed, which also bounds the recursion.
const DEEPEST: usize = 40;

/// What the definitions around a node pass down to it.
#[derive(Default)]
struct Enclosing {
    prefix: String,
    in_function: bool,
    in_test: bool,
}

pub fn definitions(tree: &Tree, text: &str) -> Vec<Definition> {
    let mut found = Vec::new();
    collect(tree.root_node(), text, &Enclosing::default(), 0, &mut found);
    found.sort_by_key(|definition| definition.span.start);
    found
}

fn collect(parent: Node, text: &str, enclosing: &Enclosing, depth: usize, found: &mut Vec<Definition>) {
    if depth == DEEPEST {
        return;
    }
    for node in parent.named_children(&mut parent.walk()) {
        let Some(definition) = define(node, text, enclosing) else {
            collect(node, text, enclosing, depth + 1, found);
            continue;
        };
        let inside = Enclosing {
            prefix: format!("{}.", definition.qualified),
            in_function: enclosing.in_function || definition.kind == Kind::Function,
            in_test: definition.is_test,
        };
        found.push(definition);
        collect(node, text, &inside, depth + 1, found);
    }
}

fn define(node: Node, text: &str, enclosing: &Enclosing) -> Option<Definition> {
    let (kind, name) = classify(node)?;
    if kind == Kind::Value && enclosing.in_function {
        return None;
    }
    let name = text.get(innermost_name(name).byte_range())?.trim_matches(['"', '\'']);
    let outer = outermost(node);
    let first = preceding(outer, |kind| kind == "attribute_item").unwrap_or(outer);
    let span = whole_lines(text, first.start_byte()..outer.end_byte());
    let attributes = text.get(first.start_byte()..outer.start_byte())?;
    Some(Definition {
        name: name.to_owned(),
        qualified: format!("{}{name}", enclosing.prefix),
        kind,
        doc: docstring(node, text).or_else(|| comments_above(first, text, span.start)),
        span,
        is_local: enclosing.in_function,
        is_test: enclosing.in_test || crate::text::has_word(attributes, "test"),
    })
}

/// The kind of definition that a node is, and the node that holds its name.
fn classify(node: Node) -> Option<(Kind, Node)> {
    let field = |name| node.child_by_field_name(name);
    let by_value = |value: Option<Node>| match value.map(|value| value.kind()) {
        Some("function_expression" | "arrow_function" | "generator_function") => Kind::Function,
        Some("class") => Kind::Type,
        _ => Kind::Value,
    };
    Some(match node.kind() {
        "function_definition"
        | "function_declaration"
        | "generator_function_declaration"
        | "function_item"
        | "macro_definition"
        | "method_definition"
        | "method_declaration"
        | "constructor_declaration" => (Kind::Function, field("name").or(field("declarator"))?),
        "class_definition"
        | "class_declaration"
        | "abstract_class_declaration"
        | "interface_declaration"
        | "enum_declaration"
        | "record_declaration"
        | "type_alias_declaration"
        | "internal_module"
        | "struct_item"
        | "enum_item"
        | "trait_item"
        | "mod_item"
        | "type_spec" => (Kind::Type, field("name")?),
        "impl_item" => (Kind::Type, field("type")?),
        "struct_specifier" | "enum_specifier" => (Kind::Type, field("body").and(field("name"))?),
        "const_item"
        | "static_item"
        | "const_spec"
        | "var_spec"
        | "preproc_def"
        | "preproc_function_def"
        | "variable_assignment" => (Kind::Value, field("name")?),
        "init_declarator" => (Kind::Value, field("declarator")?),
        "assignment" => (Kind::Value, field("left").filter(|left| left.kind() == "identifier")?),
        "variable_declarator" => (by_value(field("value")), field("name").filter(|name| name.kind() == "identifier")?),
        "assignment_expression" if by_value(field("right")) != Kind::Value => {
            (by_value(field("right")), field("left")?)
        }
        "pair" if by_value(field("value")) != Kind::Value => (by_value(field("value")), field("key")?),
        _ => return None,
    })
}

/// Looks through C's declarators, generic arguments and `a.b.c` for the name itself.
fn innermost_name(mut node: Node) -> Node {
    while let Some(inner) = ["declarator", "type", "property"].iter().find_map(|field| node.child_by_field_name(field))
    {
        node = inner;
    }
    node
}

/// The statement that a definition is the point of, with its `export`, `const` or decorators.
fn outermost(mut node: Node) -> Node {
    const WRAPPERS: [&str; 7] = [
        "decorated_definition",
        "export_statement",
        "lexical_declaration",
        "variable_declaration",
        "expression_statement",
        "type_declaration",
        "field_declaration",
    ];
    while let Some(parent) = node.parent().filter(|parent| WRAPPERS.contains(&parent.kind())) {
        node = parent;
    }
    node
}

/// The first of the siblings of a kind that come directly before `node`, with no blank line between.
fn preceding(node: Node, is_wanted: impl Fn(&str) -> bool) -> Option<Node> {
    let mut first = node;
    while let Some(sibling) = first.prev_named_sibling() {
        // Some grammars count the line end as part of a comment.
        let last_row = sibling.end_position().row.saturating_sub(usize::from(sibling.end_position().column == 0));
        if !is_wanted(sibling.kind()) || last_row + 1 < first.start_position().row {
            break;
        }
        first = sibling;
    }
    (first != node).then_some(first)
}

fn comments_above(node: Node, text: &str, end: usize) -> Option<Range<usize>> {
    let first = preceding(node, |kind| kind.ends_with("comment"))?;
    let start = whole_lines(text, first.byte_range()).start;
    let is_own_line = text.get(start..first.start_byte())?.trim().is_empty();
    (is_own_line && start < end).then_some(start..end)
}

/// A Python docstring that has its lines to itself.
fn docstring(node: Node, text: &str) -> Option<Range<usize>> {
    let statement = node.child_by_field_name("body").filter(|body| body.kind() == "block")?.named_child(0)?;
    if statement.kind() != "expression_statement" {
        return None;
    }
    let string = statement.named_child(0)?;
    let lines = whole_lines(text, string.byte_range());
    (string.kind() == "string" && text[lines.clone()].trim().len() == string.byte_range().len()).then_some(lines)
}
