//! Runs a parsed template.

use crate::syntax::{Base, BlockKind, Command, Node, Operand, Pipeline};
use crate::value::Value;
use crate::{Context, Error, MAX_DEPTH, Template, WORK_PER_STEP, within_bounds};

pub fn run(template: &Template, context: &mut Context, dot: &Value) -> Result<String, Error> {
    let mut run = Run {
        template,
        context,
        variables: vec![("", dot.clone())],
        output: String::new(),
        line: 1,
        depth: 0,
    };
    match run.nodes(&template.body, dot) {
        Ok(_) => Ok(run.output),
        Err(reason) => Err(Error::Invalid { line: run.line, reason }),
    }
}

struct Run<'t, 'c, 'i> {
    template: &'t Template,
    context: &'c mut Context<'i>,
    /// The innermost is last. `$` has the empty name.
    variables: Vec<(&'t str, Value)>,
    output: String,
    line: usize,
    depth: usize,
}

#[derive(PartialEq)]
enum Flow {
    Onward,
    Break,
    Continue,
}

impl<'t> Run<'t, '_, '_> {
    fn nodes(&mut self, nodes: &'t [Node], dot: &Value) -> Result<Flow, String> {
        if self.depth > MAX_DEPTH {
            return Err(format!("nested more than {MAX_DEPTH} deep"));
        }
        self.context.spend(WORK_PER_STEP)?;
        let (scope, mut flow) = (self.variables.len(), Flow::Onward);
        self.depth += 1;
        for node in nodes {
            flow = self.node(node, dot)?;
            if flow != Flow::Onward {
                break;
            }
        }
        self.depth -= 1;
        self.variables.truncate(scope);
        Ok(flow)
    }

    fn node(&mut self, node: &'t Node, dot: &Value) -> Result<Flow, String> {
        match node {
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
            Node::Text(text) => self.print(text)?,
            Node::Action(pipeline) => match self.assigning(pipeline, dot)? {
                _ if !pipeline.targets.is_empty() => {}
                Value::Nil => self.print("<no value>")?,
                value => self.print(&value.to_string())?,
            },
            Node::Block { kind, subject, body, otherwise } => {
                let scope = self.variables.len();
                let value = match kind {
                    BlockKind::Range => self.pipeline(subject, dot)?,
                    _ => self.assigning(subject, dot)?,
                };
                let flow = match kind {
                    _ if !value.is_true() => self.nodes(otherwise, dot)?,
                    BlockKind::If => self.nodes(body, dot)?,
                    BlockKind::With => self.nodes(body, &value)?,
                    BlockKind::Range => self.range(subject, body, &value)?,
                };
                self.variables.truncate(scope);
                return Ok(flow);
            }
            Node::Template { line, name, argument } => {
                self.line = *line;
                let body = self.template.named.get(name);
                let body = body.ok_or_else(|| format!("no template is named {name:?}"))?;
                let dot = argument.as_ref().map_or(Ok(Value::Nil), |it| self.pipeline(it, dot))?;
                let outer = std::mem::replace(&mut self.variables, vec![("", dot.clone())]);
                self.nodes(body, &dot)?;
                self.variables = outer;
            }
        }
        Ok(Flow::Onward)
    }

    fn range(
        &mut self,
        head: &'t Pipeline,
        body: &'t [Node],
        over: &Value,
    ) -> Result<Flow, String> {
        let turns: Box<dyn Iterator<Item = [Value; 2]>> = match over {
            Value::List(items) => {
                Box::new((0_i64..).zip(items.iter()).map(|(at, it)| [at.into(), it.clone()]))
            }
            Value::Map(map) => {
                Box::new(map.entries.iter().map(|(key, it)| [key.as_str().into(), it.clone()]))
            }
            Value::Int(count) => Box::new((0..*count).map(|at| [at.into(), at.into()])),
            other => return Err(other.is_not("something to range over")),
        };
        let scope = self.variables.len();
        for turn in turns {
            self.variables.truncate(scope);
            self.bind(head, &turn)?;
            if self.nodes(body, &turn[1])? == Flow::Break {
                break;
            }
        }
        Ok(Flow::Onward)
    }

    fn assigning(&mut self, pipeline: &'t Pipeline, dot: &Value) -> Result<Value, String> {
        let value = self.pipeline(pipeline, dot)?;
        self.bind(pipeline, std::slice::from_ref(&value)).map(|()| value)
    }

    /// The last target gets the last value.
    fn bind(&mut self, pipeline: &'t Pipeline, values: &[Value]) -> Result<(), String> {
        for (name, value) in pipeline.targets.iter().rev().zip(values.iter().rev()) {
            if pipeline.declares {
                self.variables.push((name, value.clone()));
            } else {
                *self.variable(name)? = value.clone();
            }
        }
        Ok(())
    }

    fn variable(&mut self, name: &str) -> Result<&mut Value, String> {
        let found = self.variables.iter_mut().rfind(|(known, _)| *known == name);
        found.map(|(_, value)| value).ok_or_else(|| format!("undefined variable \"${name}\""))
    }

    fn pipeline(&mut self, pipeline: &'t Pipeline, dot: &Value) -> Result<Value, String> {
        self.line = pipeline.line;
        let mut piped = None;
        for Command { head, arguments } in &pipeline.commands {
            piped = Some(self.command(head, arguments, piped, dot)?);
        }
        Ok(piped.unwrap_or(Value::Nil))
    }

    fn command(
        &mut self,
        head: &'t Operand,
        arguments: &'t [Operand],
        piped: Option<Value>,
        dot: &Value,
    ) -> Result<Value, String> {
        self.context.spend(WORK_PER_STEP)?;
        let value = match &head.base {
            Base::Function(name, function) => {
                let mut values = Vec::new();
                for argument in arguments {
                    values.push(self.command(argument, &[], None, dot)?);
                }
                values.extend(piped);
                self.context.spend(values.iter().map(weight).sum())?;
                let value = function(self.context, &values);
                let value = value.map_err(|reason| format!("error calling {name}: {reason}"))?;
                self.context.spend(weight(&value))?;
                value
            }
            Base::Until(truth) => {
                let mut last = None;
                for argument in arguments {
                    if last.insert(self.command(argument, &[], None, dot)?).is_true() == *truth {
                        break;
                    }
                }
                let decisive = last.take_if(|value| value.is_true() == *truth);
                decisive.or(piped).or(last).ok_or("and and or need an argument")?
            }
            _ if piped.is_some() || !arguments.is_empty() => {
                return Err("only a function takes arguments".to_owned());
            }
            Base::Dot => dot.clone(),
            Base::Variable(name) => self.variable(name)?.clone(),
            Base::Literal(value) => value.clone(),
            Base::Bracketed(pipeline) => self.assigning(pipeline, dot)?,
        };
        let must_exist = self.context.inputs.error_on_missing_key;
        head.fields.iter().try_fold(value, |value, name| value.field(name, must_exist))
    }

    fn print(&mut self, text: &str) -> Result<(), String> {
        within_bounds(self.output.len() + text.len())?;
        self.output.push_str(text);
        Ok(())
    }
}

/// Only text counts in full. No function puts lists or maps together, so those cannot multiply.
fn weight(value: &Value) -> usize {
    match value {
        Value::List(items) => items.len(),
        other => other.text().map_or(0, str::len),
    }
}
