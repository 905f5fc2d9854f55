//! Input variables: their declarations, the values given for them, and their validation.

use std::collections::BTreeMap;

use hcl_edit::structure::{Block, Body, Structure};

use super::eval::Evaluator;
use super::source::{At, Fault, Source};
use super::types::Type;
use super::value::Value;
use super::{Options, VarFile};
use drover_source::{Error, suggestion};

struct Variable<'a> {
    declaration: &'a Structure,
    kind: Type,
    value: Option<Value>,
}

#[derive(Default)]
struct Variables<'a>(BTreeMap<&'a str, Variable<'a>>);

/// Gives `evaluator` the value of every variable that `body` declares, and returns their names.
pub(super) fn define(
    evaluator: &mut Evaluator,
    source: &Source,
    body: &Body,
    options: &Options,
) -> Result<Vec<String>, Error> {
    let mut variables = Variables::default();
    variables.declare(evaluator, body).map_err(|fault| source.locate(fault))?;
    for (key, text) in &options.env {
        // One environment serves many jobs, so a name that this one lacks is no mistake.
        if let Some(name) = key.strip_prefix("NOMAD_VAR_")
            && variables.0.contains_key(name)
        {
            variables.set_text(name, text, key)?;
        }
    }
    for file in &options.var_files {
        variables.set_from(file, options.lenient)?;
    }
    for (name, text) in &options.vars {
        variables.set_text(name, text, &format!("-var {name}"))?;
    }
    let names = variables.0.keys().map(|name| (*name).to_owned()).collect();
    variables.finish(evaluator).map_err(|fault| source.locate(fault))?;
    Ok(names)
}

impl<'a> Variables<'a> {
    fn declare(&mut self, evaluator: &mut Evaluator, body: &'a Body) -> Result<(), Fault> {
        for declaration in body {
            let Some(block) = declaration.as_block() else { continue };
            if block.has_ident("variable") {
                let [name] = block.labels.as_slice() else {
                    return Err(Fault::new(block, r#"expected one name, as in variable "image""#));
                };
                only(block, &["type", "default", "description", "validation"])?;
                let kind = block.body.get_attribute("type").map(|kind| Type::parse(&kind.value));
                let default = block.body.get_attribute("default").map(|default| &default.value);
                let default = default.map(|default| evaluator.eval(default)).transpose()?;
                self.add(name.as_str(), declaration, kind.transpose()?, default)?;
            } else if block.has_ident("variables") {
                for declaration in &block.body {
                    let Some(attribute) = declaration.as_attribute() else {
                        return Err(Fault::new(declaration, "expected name = value"));
                    };
                    let default = evaluator.eval(&attribute.value)?;
                    self.add(attribute.key.as_str(), declaration, None, Some(default))?;
                }
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &'a str,
        declaration: &'a Structure,
        kind: Option<Type>,
        default: Option<Value>,
    ) -> Result<(), Fault> {
        let kind = kind.or(default.as_ref().map(Type::of)).unwrap_or(Type::Any);
        if self.0.insert(name, Variable { declaration, kind, value: None }).is_some() {
            return Err(Fault::new(declaration, format!("variable {name:?} is declared twice")));
        }
        default.map_or(Ok(()), |default| self.set(name, &default)).at(declaration)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<(), String> {
        let Some(variable) = self.0.get_mut(name) else {
            let hint = suggestion(name, self.0.keys().copied());
            return Err(format!("the job declares no variable {name:?}{hint}"));
        };
        let value = variable.kind.convert(value);
        variable.value = Some(value.map_err(|why| format!("variable {name:?}: {why}"))?);
        Ok(())
    }

    fn set_text(&mut self, name: &str, text: &str, origin: &str) -> Result<(), Error> {
        let value = if self.0.get(name).is_none_or(|variable| variable.kind.is_literal()) {
            Value::from(text)
        } else {
            let source = Source::new(origin, text.trim())?;
            let value = Evaluator::new(&source.text, None).eval(&source.expression()?);
            value.map_err(|fault| source.locate(fault))?
        };
        self.set(name, &value).map_err(|why| Error::new(format!("{origin}: {why}")))
    }

    fn set_from(&mut self, file: &VarFile, lenient: bool) -> Result<(), Error> {
        let mut set = |name: &str, value: &Value| match self.0.contains_key(name) {
            false if lenient => Ok(()),
            _ => self.set(name, value),
        };
        let source = Source::new(&file.name, &file.source)?;
        if super::is_json(&source.text) {
            return Value::from_json(source.json()?)
                .and_then(|all| all.map()?.iter().try_for_each(|(name, to)| set(name, to)))
                .map_err(|why| Error::new(format!("{}: {why}", source.name)));
        }
        let body = source.body()?;
        let mut evaluator = Evaluator::new(&source.text, None);
        let outcome = body.iter().try_for_each(|item| match item {
            Structure::Attribute(attribute) => {
                set(attribute.key.as_str(), &evaluator.eval(&attribute.value)?).at(attribute)
            }
            Structure::Block(block) => Err(Fault::new(block, "expected name = value")),
        });
        outcome.map_err(|fault| source.locate(fault))
    }

    fn finish(self, evaluator: &mut Evaluator) -> Result<(), Fault> {
        let mut values = BTreeMap::new();
        let mut blocks = Vec::new();
        for (name, Variable { declaration, value, .. }) in self.0 {
            let unset = || format!("variable {name:?} has no value; pass -var {name}=VALUE");
            values.insert(name.to_owned(), value.ok_or_else(unset).at(declaration)?);
            blocks.extend(declaration.as_block().map(|block| (name, block)));
        }
        evaluator.define_variables(values);
        for (name, block) in blocks {
            for rule in block.body.get_blocks("validation") {
                validate(evaluator, name, rule)?;
            }
        }
        Ok(())
    }
}

fn validate(evaluator: &mut Evaluator, name: &str, rule: &Block) -> Result<(), Fault> {
    only(rule, &["condition", "error_message"])?;
    let required = |key| {
        rule.body.get_attribute(key).ok_or_else(|| format!("validation needs {key}")).at(rule)
    };
    let (condition, message) = (required("condition")?, required("error_message")?);
    if evaluator.eval(&condition.value)?.boolean().at(condition)? {
        return Ok(());
    }
    let message = evaluator.eval(&message.value)?.text().at(message)?;
    Err(Fault::new(condition, format!("variable {name:?} is invalid: {message}")))
}

/// Refuses any key in `block` that is not `known`.
pub(super) fn only(block: &Block, known: &[&str]) -> Result<(), Fault> {
    block.body.iter().try_for_each(|item| {
        let key = match item {
            Structure::Attribute(attribute) => attribute.key.as_str(),
            Structure::Block(block) => block.ident.as_str(),
        };
        if known.contains(&key) {
            return Ok(());
        }
        let hint = suggestion(key, known.iter().copied());
        Err(Fault::new(item, format!("unknown key {key:?} in {}{hint}", block.ident.as_str())))
    })
}
