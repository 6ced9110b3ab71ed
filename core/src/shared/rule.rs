//! Events and invariants. The same code runs them for the check and for real.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use super::space::{Domain, Point, Space, in_words};
use crate::expression::{Evaluator, Expression};

/// An expression that is evaluated only once for each combination of the variables that it reads.
pub struct CachedExpression {
    space: Arc<Space>,
    expression: Expression,
    evaluator: Evaluator,
    reads: Vec<usize>,
    /// The variable that it gives a value to. A condition has none.
    target: Option<usize>,
    known: OnceCell<Vec<Cell<Option<u32>>>>,
}

pub struct Rule {
    pub name: String,
    /// An event's guard, or what an invariant says.
    pub condition: Option<CachedExpression>,
    pub changes: Vec<CachedExpression>,
}

impl CachedExpression {
    pub fn new(space: &Arc<Space>, expression: Expression, target: Option<usize>) -> Result<Self, String> {
        let names = expression.names();
        if let Some(name) = names.iter().find(|name| space.position(name).is_none() && !space.is_label(name)) {
            return Err(format!("`{name}` is no variable and no label"));
        }
        let reads = names.iter().filter_map(|name| space.position(name)).collect();
        Ok(Self {
            space: space.clone(),
            evaluator: expression.evaluator()?,
            expression,
            reads,
            target,
            known: OnceCell::new(),
        })
    }

    pub fn combinations(&self) -> usize {
        self.reads.iter().map(|read| self.space.0[*read].size() as usize).product()
    }

    pub fn holds(&self, state: u32) -> Result<bool, String> {
        Ok(self.digit(state)? == 1)
    }

    fn digit(&self, state: u32) -> Result<u32, String> {
        let variables = self.reads.iter().map(|read| &self.space.0[*read]);
        let combination = variables.fold(0, |sum, variable| sum * variable.size() + variable.digit_in(state));
        let known = &self.known.get_or_init(|| vec![Cell::new(None); self.combinations()])[combination as usize];
        let digit = known.get().map_or_else(|| self.evaluate(state), Ok)?;
        known.set(Some(digit));
        Ok(digit)
    }

    fn evaluate(&self, state: u32) -> Result<u32, String> {
        let domain = self.target.map_or(&Domain::Bool, |target| &self.space.0[target].domain);
        (self.evaluator)(minijinja::Value::from_object(Point(self.space.clone(), state)))
            .and_then(|value| domain.digit(&value).map_err(|problem| format!("`{}`: {problem}", self.expression)))
            .map_err(|problem| format!("{problem}, where {}", in_words(&self.space.values(state))))
    }
}

impl Rule {
    pub fn holds(&self, state: u32) -> Result<bool, String> {
        self.condition.as_ref().map_or(Ok(true), |condition| condition.holds(state))
    }

    /// Every change reads the state as it was before any of them.
    pub fn change(&self, state: u32) -> Result<u32, String> {
        self.changes.iter().try_fold(state, |changed, term| {
            let digit = term.digit(state)?;
            Ok(term.target.map_or(changed, |target| term.space.0[target].set_in(changed, digit)))
        })
    }

    pub fn terms(&self) -> impl Iterator<Item = &CachedExpression> {
        self.condition.iter().chain(&self.changes)
    }
}
