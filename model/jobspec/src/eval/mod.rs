//! Evaluates expressions, within bounds on depth and work.

mod names;
mod template;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use hcl_edit::expr::{
    BinaryOp, BinaryOperator, Conditional, Expression, ForExpr, FuncCall, Object, ObjectKey,
    UnaryOp, UnaryOperator,
};
use hcl_edit::{Decorated, Ident, Span};

use self::names::Local;
use super::budget::Budget;
use super::functions::{self, Call};
use super::number::Number;
use super::source::{At, Fault};
use super::types::Type;
use super::value::{Map, NODE_WEIGHT, Value, unify};

/// How deeply evaluation may recurse, through locals too.
const MAX_DEPTH: usize = 200;
/// What an error costs when evaluation goes on after it.
const FAILURE_WEIGHT: usize = 4096;

pub(super) struct Evaluator<'a> {
    pub budget: Budget,
    source: &'a str,
    base_dir: Option<&'a Path>,
    /// `None` while only constants make sense: in defaults, and in files of values.
    variables: Option<Rc<Value>>,
    locals: BTreeMap<&'a str, Local<'a>>,
    /// The names of enclosing loops, innermost last.
    scope: Vec<(String, Rc<Value>)>,
    depth: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(source: &'a str, base_dir: Option<&'a Path>) -> Self {
        Self {
            budget: Budget::default(),
            source,
            base_dir,
            variables: None,
            locals: BTreeMap::new(),
            scope: Vec::new(),
            depth: 0,
        }
    }

    pub fn eval(&mut self, expr: &Expression) -> Result<Value, Fault> {
        self.budget.spend(NODE_WEIGHT).at(expr)?;
        let value = self.deeper(expr, |this| this.compute(expr))?;
        self.budget.admit(value).at(expr)
    }

    /// Runs `body` with `name` standing for `value`.
    pub fn with<T>(&mut self, name: &str, value: Value, body: impl FnOnce(&mut Self) -> T) -> T {
        self.scope.push((name.to_owned(), Rc::new(value)));
        let result = body(self);
        self.scope.pop();
        result
    }

    fn deeper<T>(
        &mut self,
        place: &impl Span,
        body: impl FnOnce(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if self.depth >= MAX_DEPTH {
            return Err(Fault::new(place, format!("this is more than {MAX_DEPTH} steps deep")));
        }
        self.depth += 1;
        let result = body(self);
        self.depth -= 1;
        result
    }

    fn compute(&mut self, expr: &Expression) -> Result<Value, Fault> {
        match expr {
            Expression::Null(_) => Ok(Value::Null),
            Expression::Bool(value) => Ok(Value::Bool(*value.value())),
            Expression::Number(number) => {
                number.value().to_string().parse().map(Value::Number).at(expr)
            }
            Expression::String(text) => Ok(text.as_str().into()),
            Expression::Array(items) => items.iter().map(|item| self.eval(item)).collect(),
            Expression::Object(object) => self.object(object),
            Expression::StringTemplate(template) => self.template(template),
            Expression::HeredocTemplate(heredoc) => self.template(&heredoc.template),
            Expression::Parenthesis(inner) => self.eval(inner.inner()),
            Expression::Variable(_) => self.traverse(expr, expr, &[]),
            Expression::Traversal(path) => self.traverse(expr, &path.expr, &path.operators),
            Expression::Conditional(choice) => self.conditional(choice),
            Expression::FuncCall(call) => self.call(call),
            Expression::UnaryOp(operation) => self.unary(operation),
            Expression::BinaryOp(operation) => self.binary(operation),
            Expression::ForExpr(each) => self.comprehension(each),
        }
    }

    fn condition(&mut self, expr: &Expression) -> Result<bool, Fault> {
        self.eval(expr)?.boolean().at(expr)
    }

    /// The value of `expr`, or `None` if it has an error other than running out of budget.
    fn attempt(&mut self, expr: &Expression) -> Result<Option<Value>, Fault> {
        match self.eval(expr) {
            Ok(value) => Ok(Some(value)),
            Err(fault) => {
                self.budget.spend(FAILURE_WEIGHT + fault.weight()).map(|()| None).at(expr)
            }
        }
    }

    fn object(&mut self, object: &Object) -> Result<Value, Fault> {
        let mut map = Map::new();
        for (key, value) in object {
            let key = match key {
                ObjectKey::Ident(name) => self.budget.admit(name.as_str().into()).at(name)?,
                ObjectKey::Expression(Expression::Null(_)) => "null".into(),
                ObjectKey::Expression(path @ Expression::Traversal(_)) => {
                    let hint = "put a key with dots in quotes, and a reference in parentheses";
                    return Err(Fault::new(path, hint));
                }
                ObjectKey::Expression(expr) => self.eval(expr)?,
            };
            map.insert(key.text().at(value.expr())?, self.eval(value.expr())?);
        }
        Ok(Value::Map(map))
    }

    fn conditional(&mut self, choice: &Conditional) -> Result<Value, Fault> {
        let (taken, other) = match self.condition(&choice.cond_expr)? {
            true => (&choice.true_expr, &choice.false_expr),
            false => (&choice.false_expr, &choice.true_expr),
        };
        let value = self.eval(taken)?;
        if !matches!(value, Value::Number(_) | Value::Bool(_)) {
            return Ok(value);
        }
        // Both results have one type, so the other can turn this one into text.
        let mut both = [value, self.attempt(other)?.unwrap_or(Value::Null)];
        unify(&mut both);
        let [value, _] = both;
        Ok(value)
    }

    fn unary(&mut self, UnaryOp { operator, expr, .. }: &UnaryOp) -> Result<Value, Fault> {
        match operator.value() {
            UnaryOperator::Not => Ok(Value::Bool(!self.condition(expr)?)),
            UnaryOperator::Neg => {
                let negated = |number| Number::Whole(0).apply(BinaryOperator::Minus, number);
                self.eval(expr)?.number().and_then(negated).map(Value::Number).at(expr)
            }
        }
    }

    fn binary(&mut self, operation: &BinaryOp) -> Result<Value, Fault> {
        let BinaryOp { lhs_expr: left, rhs_expr: right, .. } = operation;
        let operator = *operation.operator.value();
        let truth = match operator {
            BinaryOperator::And => self.condition(left)? && self.condition(right)?,
            BinaryOperator::Or => self.condition(left)? || self.condition(right)?,
            BinaryOperator::Eq => self.eval(left)? == self.eval(right)?,
            BinaryOperator::NotEq => self.eval(left)? != self.eval(right)?,
            _ => {
                let first = self.eval(left)?.number().at(left)?;
                let second = self.eval(right)?.number().at(right)?;
                match operator {
                    BinaryOperator::Less => first.compare(second).is_lt(),
                    BinaryOperator::LessEq => first.compare(second).is_le(),
                    BinaryOperator::Greater => first.compare(second).is_gt(),
                    BinaryOperator::GreaterEq => first.compare(second).is_ge(),
                    _ => return first.apply(operator, second).map(Value::Number).at(right),
                }
            }
        };
        Ok(Value::Bool(truth))
    }

    /// Runs `body` for each member of a collection, with the loop's names bound.
    fn for_each(
        &mut self,
        key_name: Option<&Decorated<Ident>>,
        value_name: &Ident,
        collection: &Expression,
        mut body: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let key_name = key_name.map_or("", |name| name.as_str());
        for (key, value) in self.eval(collection)?.into_pairs().at(collection)? {
            self.budget.spend(key_name.len() + value_name.len()).at(collection)?;
            self.with(key_name, key, |this| this.with(value_name, value, &mut body))?;
        }
        Ok(())
    }

    fn comprehension(&mut self, each: &ForExpr) -> Result<Value, Fault> {
        let (mut list, mut map) = (Vec::new(), Map::new());
        let intro = &each.intro;
        self.for_each(intro.key_var.as_ref(), &intro.value_var, &intro.collection_expr, |this| {
            if let Some(filter) = &each.cond
                && !this.condition(&filter.expr)?
            {
                return Ok(());
            }
            let value = this.eval(&each.value_expr)?;
            let Some(key_expr) = &each.key_expr else {
                list.push(value);
                return Ok(());
            };
            let key = this.eval(key_expr)?.text().at(key_expr)?;
            match map.get_mut(&key) {
                Some(Value::List(group)) if each.grouping => group.push(value),
                Some(_) => {
                    let message = format!("the key {key:?} comes twice; add ... to group values");
                    return Err(Fault::new(key_expr, message));
                }
                None => {
                    map.insert(key, if each.grouping { Value::List(vec![value]) } else { value });
                }
            }
            Ok(())
        })?;
        Ok(if each.key_expr.is_some() { Value::Map(map) } else { Value::List(list) })
    }

    fn call(&mut self, call: &FuncCall) -> Result<Value, Fault> {
        if call.name.is_namespaced() {
            return Err(Fault::new(call, "job files have no functions with :: in their names"));
        }
        let exprs: Vec<_> = call.args.iter().collect();
        // These three need their arguments unevaluated.
        match (call.name.name.as_str(), exprs.as_slice()) {
            ("can", [expr]) => Ok(Value::Bool(self.attempt(expr)?.is_some())),
            ("try", [earlier @ .., last]) => {
                for expr in earlier {
                    if let Some(value) = self.attempt(expr)? {
                        return Ok(value);
                    }
                }
                self.eval(last)
            }
            ("convert", [expr, kind]) => {
                self.budget.spend(kind.span().map_or(0, |span| span.len())).at(call)?;
                Type::parse(kind)?.convert(&self.eval(expr)?).at(call)
            }
            ("can" | "try" | "convert", _) => Err(Fault::new(call, "wrong number of arguments")),
            (name, _) => {
                let mut args = exprs.iter().map(|e| self.eval(e)).collect::<Result<Vec<_>, _>>()?;
                if let Some(last) = args.pop_if(|_| call.args.expand_final()) {
                    args.extend_from_slice(last.list().at(call)?);
                }
                let base_dir = self.base_dir;
                functions::call(name, Call { args: &args, budget: &mut self.budget, base_dir })
                    .at(call)
            }
        }
    }
}
