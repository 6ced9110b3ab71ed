//! Reading a registry.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use super::Registry;
use super::link::Link;
use super::rule::{CachedExpression, Rule};
use super::space::{Domain, Space, Variable};
use crate::expression::Expression;
use crate::{Code, Digest, Error, Result, limits, regex, text};

const MOST_STATES: u64 = 1 << 20;
const MOST_RULES: usize = 64;
/// Of expressions, in one check.
const MOST_EVALUATIONS: usize = 1 << 24;

type RuleTable<T> = BTreeMap<String, Spanned<T>>;
/// Where in the file, and what is wrong there.
type FileProblem = (usize, String);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RegistryFile {
    variables: RuleTable<toml::Value>,
    start: RuleTable<serde_json::Value>,
    event: RuleTable<EventTable>,
    invariant: RuleTable<Invariant>,
    link: RuleTable<LinkTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LinkTable {
    from: Vec<String>,
    set: RuleTable<Expression>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EventTable {
    when: Option<Spanned<toml::Value>>,
    set: RuleTable<toml::Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Invariant {
    holds: Spanned<toml::Value>,
    repair: RuleTable<toml::Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bounds {
    #[serde(default)]
    min: i32,
    max: i32,
}

impl Registry {
    /// `origin` names the file in errors.
    pub fn parse(source: &str, origin: &str) -> Result<Self> {
        limits::require_at_most(origin, source.len(), limits::PROMPT_BYTES)?;
        let source = text::without_bom(source);
        let file = toml::from_str::<RegistryFile>(source)
            .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()));
        file.and_then(|file| file.registry(Digest::of(source.replace("\r\n", "\n")))).map_err(|(offset, problem)| {
            let message = format!("{origin} line {}: {problem}", text::line_at(source, offset));
            Error::new(Code::InvalidRegistry, message, "Correct that line. docs/state.md describes the file.")
        })
    }
}

/// In the order of the file, which decides which repair comes first.
fn in_order<T>(table: RuleTable<T>) -> Vec<(usize, String, T)> {
    let mut members =
        Vec::from_iter(table.into_iter().map(|(name, member)| (member.span().start, name, member.into_inner())));
    members.sort_by_key(|(offset, ..)| *offset);
    members
}

impl RegistryFile {
    fn registry(self, source: Digest) -> Result<Registry, FileProblem> {
        let (space, mut start) = (Arc::new(space(self.variables)?), 0);
        for (offset, name, value) in in_order(self.start) {
            let variable = &space.0[space.position(&name).ok_or((offset, format!("there is no variable `{name}`")))?];
            start = variable.set_in(start, variable.domain.digit(&value).map_err(|problem| (offset, problem))?);
            if space.values(start)[&name] != value {
                return Err((offset, format!("{value} is outside the bounds of `{name}`")));
            }
        }
        let links = links(&space, self.link)?;
        // One that only follows others needs no event of its own.
        if !(usize::from(links.is_empty())..=MOST_RULES).contains(&self.event.len())
            || self.invariant.len() > MOST_RULES
        {
            return Err((
                0,
                format!("a registry has from 1 to {MOST_RULES} [event.NAME] tables, and at most as many invariants"),
            ));
        }
        let event = |(offset, name, event): (_, _, EventTable)| rule(&space, offset, name, event.when, event.set);
        let invariant =
            |(offset, name, own): (_, _, Invariant)| rule(&space, offset, name, Some(own.holds), own.repair);
        let events: Vec<_> = in_order(self.event).into_iter().map(event).collect::<Result<_, _>>()?;
        let invariants: Vec<_> = in_order(self.invariant).into_iter().map(invariant).collect::<Result<_, _>>()?;
        if events.iter().chain(&invariants).flat_map(Rule::terms).map(CachedExpression::combinations).sum::<usize>()
            > MOST_EVALUATIONS
        {
            return Err((
                0,
                format!(
                    "its expressions read over {MOST_EVALUATIONS} combinations of values; make them read fewer variables"
                ),
            ));
        }
        Ok(Registry { source, links, space, start, events, invariants })
    }
}

fn space(variables: RuleTable<toml::Value>) -> Result<Space, FileProblem> {
    let mut space = Space::default();
    for (offset, name, kind) in in_order(variables) {
        let is_distinct = |labels: &Vec<String>| {
            !labels.is_empty() && labels.len() == std::collections::BTreeSet::from_iter(labels).len()
        };
        let domain = match kind {
            toml::Value::String(kind) => (kind == "bool").then_some(Domain::Bool),
            toml::Value::Array(_) => kind.try_into().ok().filter(is_distinct).map(Domain::Labels),
            _ => kind
                .try_into()
                .ok()
                .filter(|bounds: &Bounds| bounds.min <= bounds.max)
                .map(|Bounds { min, max }| Domain::Range { min, max }),
        };
        let domain = domain.ok_or((
            offset,
            format!(r#"`{name}` must be "bool", a list of different labels, or {{ min = 0, max = 9 }}"#),
        ))?;
        if !regex!(r"^[A-Za-z_][A-Za-z0-9_]{0,63}$").is_match(&name) {
            return Err((offset, "a variable's name is up to 64 letters, digits and underscores".into()));
        }
        if u64::from(space.size()) * domain.size() > MOST_STATES {
            return Err((offset, format!("with `{name}` there are over {MOST_STATES} states, which is the limit")));
        }
        space.0.push(Variable { name, domain, stride: space.size() });
        if let Some(both) = space.0.iter().find(|variable| space.is_label(&variable.name)) {
            return Err((offset, format!("`{}` is both a variable and a label", both.name)));
        }
    }
    Ok(space)
}

fn links(space: &Space, tables: RuleTable<LinkTable>) -> Result<Vec<Link>, FileProblem> {
    let (mut links, mut linked) = (Vec::new(), Vec::new());
    for (offset, name, LinkTable { from, set }) in in_order(tables) {
        let is_readable =
            |source: &String| regex!(r"^[A-Za-z_][A-Za-z0-9_]{0,63}$").is_match(source) && !space.is_label(source);
        if from.is_empty() || !from.iter().all(is_readable) || set.is_empty() {
            return Err((
                offset,
                "a link needs `set`, and `from` with names of letters, digits and underscores that are no labels"
                    .into(),
            ));
        }
        let mut link = Link { name, from, set: Vec::new() };
        for (offset, variable, expression) in in_order(set) {
            let position = space.position(&variable).ok_or((offset, format!("there is no variable `{variable}`")))?;
            let is_known = |name: &String| match name.split_once('.') {
                Some((source, _)) => link.from.iter().any(|it| it == source),
                None => space.is_label(name),
            };
            if let Some(name) = expression.names().iter().find(|name| !is_known(name)) {
                return Err((
                    offset,
                    format!("`{name}` is no label, and a link reads only its sources, as SOURCE.VARIABLE"),
                ));
            }
            if linked.contains(&position) {
                return Err((offset, format!("`{variable}` is set by another link")));
            }
            linked.push(position);
            link.set.push((position, expression));
        }
        links.push(link);
    }
    Ok(links)
}

fn rule(
    space: &Arc<Space>,
    offset: usize,
    name: String,
    condition: Option<Spanned<toml::Value>>,
    changes: RuleTable<toml::Value>,
) -> Result<Rule, FileProblem> {
    if !super::is_name(&name) {
        return Err((offset, "a name is up to 64 letters, digits, dashes and underscores".into()));
    }
    let term = |offset: usize, value: &toml::Value, target| {
        let source = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        source
            .try_into()
            .and_then(|expression| CachedExpression::new(space, expression, target))
            .map_err(|problem| (offset, problem))
    };
    let change = |(offset, name, value): (_, String, _)| {
        term(offset, &value, Some(space.position(&name).ok_or((offset, format!("there is no variable `{name}`")))?))
    };
    Ok(Rule {
        name,
        condition: condition.map(|value| term(value.span().start, value.get_ref(), None)).transpose()?,
        changes: in_order(changes).into_iter().map(change).collect::<Result<_, _>>()?,
    })
}
