//! What names stand for, and paths into their values.

use std::rc::Rc;

use hcl_edit::expr::{Expression, TraversalOperator};
use hcl_edit::structure::Body;
use hcl_edit::{Decorated, Span};

use super::Evaluator;
use crate::budget::Budget;
use crate::source::{At, Fault};
use crate::value::{Map, Value};
use drover_source::suggestion;

/// How many names are weighed for a suggestion.
const MAX_CANDIDATES: usize = 256;

type Step = Decorated<TraversalOperator>;

/// Locals may refer to each other in any order, so each is computed when it is first needed.
pub(super) enum Local<'a> {
    Waiting(&'a Expression),
    Computing,
    Known(Rc<Value>),
}

impl<'a> Evaluator<'a> {
    pub fn define_variables(&mut self, values: Map) {
        self.variables = Some(Rc::new(Value::Map(values)));
    }

    pub fn define_locals(&mut self, file: &'a Body) -> Result<(), Fault> {
        let mut declared = Vec::new();
        for item in file.get_blocks("locals").flat_map(|block| &block.body) {
            let local =
                item.as_attribute().ok_or_else(|| Fault::new(item, "expected name = value"))?;
            // As in Nomad, the first of two with one name counts.
            self.locals.entry(local.key.as_str()).or_insert(Local::Waiting(&local.value));
            declared.push(local);
        }
        declared.into_iter().try_for_each(|local| self.local(&local.key, local).map(drop))
    }

    fn local(&mut self, name: &str, place: &impl Span) -> Result<Rc<Value>, Fault> {
        let (name, expr) = match self.locals.get_key_value(name) {
            Some((_, Local::Known(value))) => return Ok(value.clone()),
            Some((&name, &Local::Waiting(expr))) => (name, expr),
            Some((_, Local::Computing)) => {
                return Err(Fault::new(place, format!("local.{name} depends on itself")));
            }
            None => {
                let known = self.locals.keys().copied();
                return Err(undeclared("local", name, known, &mut self.budget, place));
            }
        };
        self.locals.insert(name, Local::Computing);
        // A local sees none of the loops around its first use.
        let scope = std::mem::take(&mut self.scope);
        let value = self.eval(expr).map(Rc::new);
        self.scope = scope;
        let state = value.as_ref().map_or(Local::Waiting(expr), |v| Local::Known(v.clone()));
        self.locals.insert(name, state);
        value
    }

    /// The value of `whole`, which is `root` followed by `steps`.
    pub(super) fn traverse(
        &mut self,
        whole: &Expression,
        root: &Expression,
        steps: &[Step],
    ) -> Result<Value, Fault> {
        let Some(name) = root.as_variable().map(|name| name.as_str()) else {
            let value = self.eval(root)?;
            return self.walk(&value, steps, whole);
        };
        self.budget.spend(name.len()).at(whole)?;
        if let Some((_, value)) = self.scope.iter().rfind(|(bound, _)| bound == name) {
            return self.walk(&value.clone(), steps, whole);
        }
        let Some(variables) = self.variables.clone() else {
            return Err(Fault::new(whole, format!("expected a constant, found the name {name:?}")));
        };
        match (name, steps) {
            ("var", []) => Ok(Value::clone(&variables)),
            ("var", [first, rest @ ..]) => {
                let name = self.key(first, whole)?.text().at(whole)?;
                let variables = variables.map().at(whole)?;
                let Some(value) = variables.get(&name) else {
                    let known = variables.keys().map(String::as_str);
                    return Err(undeclared("var", &name, known, &mut self.budget, whole));
                };
                self.walk(value, rest, whole)
            }
            ("local", []) => Err(Fault::new(whole, "expected a name, as in local.image")),
            ("local", [first, rest @ ..]) => {
                let name = self.key(first, whole)?.text().at(whole)?;
                let value = self.local(&name, whole)?;
                self.walk(&value, rest, whole)
            }
            _ => self.left_for_run_time(whole, steps),
        }
    }

    /// Any other name belongs to the scheduler or the client, and is passed on as `${...}`.
    fn left_for_run_time(&mut self, whole: &Expression, steps: &[Step]) -> Result<Value, Fault> {
        let span = whole.span().unwrap_or_default();
        self.budget.spend(span.len()).at(whole)?;
        let written = self.source.get(span.clone()).unwrap_or_default();
        let is_constant = |step: &Step| match step.value() {
            TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_) => true,
            TraversalOperator::Index(key) => key.is_str() || key.is_number(),
            TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => false,
        };
        if !steps.iter().all(is_constant) {
            return Err(Fault::new(whole, format!("{written} is not known until the task runs")));
        }
        let before = self.source.get(..span.start).unwrap_or_default().trim_end();
        let after = self.source.get(span.end..).unwrap_or_default().trim_start();
        // Spaces inside the braces are kept, as the stock CLI keeps them.
        let padded = self.source.get(before.len()..self.source.len() - after.len());
        self.budget.spend(padded.map_or(0, str::len)).at(whole)?;
        let inner = padded.filter(|_| before.ends_with("${") && after.starts_with('}'));
        Ok(Value::Text(format!("${{{}}}", inner.unwrap_or(written))))
    }

    fn key(&mut self, step: &Step, whole: &Expression) -> Result<Value, Fault> {
        let key = match step.value() {
            TraversalOperator::GetAttr(name) => name.as_str().into(),
            TraversalOperator::LegacyIndex(index) => index.value().to_string().into(),
            TraversalOperator::Index(expr) => return self.eval(expr),
            TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => {
                return Err(Fault::new(whole, "expected a name, found *"));
            }
        };
        self.budget.admit(key).at(whole)
    }

    fn walk(
        &mut self,
        mut value: &Value,
        steps: &[Step],
        whole: &Expression,
    ) -> Result<Value, Fault> {
        for (at, step) in steps.iter().enumerate() {
            let rest = &steps[at + 1..];
            // `[*]` applies all later steps to each item, and `.*` only those before an index.
            let is_index = |step: &Step| matches!(step.value(), TraversalOperator::Index(_));
            let each = match step.value() {
                TraversalOperator::FullSplat(_) => rest.len(),
                TraversalOperator::AttrSplat(_) => {
                    self.budget.spend(rest.len()).at(whole)?;
                    rest.iter().position(is_index).unwrap_or(rest.len())
                }
                _ => {
                    value = value.get(&self.key(step, whole)?).at(whole)?;
                    continue;
                }
            };
            return self.deeper(whole, |this| {
                let items = match value {
                    Value::Null => &[],
                    one => one.list().unwrap_or(std::slice::from_ref(one)),
                };
                let list = items.iter().map(|item| this.walk(item, &rest[..each], whole));
                let list = list.collect::<Result<_, _>>()?;
                this.walk(&list, &rest[each..], whole)
            });
        }
        self.budget.admit(value.clone()).at(whole)
    }
}

fn undeclared<'a>(
    root: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
    budget: &mut Budget,
    place: &impl Span,
) -> Fault {
    let known: Vec<_> = known.take(MAX_CANDIDATES).collect();
    let comparisons = known.iter().map(|candidate| candidate.len() * name.len()).sum();
    let hint = budget.spend(comparisons).map(|()| suggestion(name, known)).unwrap_or_default();
    Fault::new(place, format!("{root}.{name} is not declared{hint}"))
}
