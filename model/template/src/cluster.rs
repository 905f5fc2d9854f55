//! The functions that read the cluster's variables and services.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use drover_model::{ServiceRegistration, Variable};

use crate::functions::{Outcome, exactly};
use crate::value::{Map, Value};
use crate::{ConsulQuery, Context, InterfaceAddress};

/// Each one holds a query open at the servers.
const MAX_QUERIES: usize = 256;

/// An empty namespace is the job's own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Query {
    Variable {
        path: String,
        namespace: String,
    },
    Variables {
        prefix: String,
        namespace: String,
    },
    /// `choose` is empty, or `COUNT|KEY`.
    Service {
        name: String,
        choose: String,
    },
    Services,
    Consul(ConsulQuery),
    /// A read of Vault, or a write if there is `data`.
    Secret {
        path: String,
        data: BTreeMap<String, String>,
    },
    /// The names under a path in Vault.
    Secrets {
        path: String,
    },
    /// One in the allocation's directory.
    File {
        path: String,
    },
    /// The machine's own.
    Interfaces,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// Of a query for one variable, too: one or none.
    Variables(Vec<Variable>),
    Instances(Vec<Arc<ServiceRegistration>>),
    /// Each service's tags.
    Services(BTreeMap<String, BTreeSet<String>>),
    /// As Consul or Vault gives it, a file's text, or null for what does not exist.
    Json(Arc<serde_json::Value>),
    Interfaces(Vec<InterfaceAddress>),
}

/// As a stock client names it in task events.
impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = |namespace: &str| if namespace.is_empty() { "" } else { "@" };
        match self {
            Self::Variable { path, namespace } => {
                write!(f, "nomad.var.block({path}{}{namespace})", at(namespace))
            }
            Self::Variables { prefix, namespace } => {
                write!(f, "nomad.var.list({prefix}{}{namespace})", at(namespace))
            }
            Self::Service { name, .. } => write!(f, "nomad.service({name})"),
            Self::Services => f.write_str("nomad.services"),
            Self::Consul(query) => query.fmt(f),
            Self::Secret { path, data } if data.is_empty() => write!(f, "vault.read({path})"),
            Self::Secret { path, .. } => write!(f, "vault.write({path})"),
            Self::Secrets { path } => write!(f, "vault.list({path})"),
            Self::File { path } => write!(f, "file({path})"),
            Self::Interfaces => f.write_str("sockaddr"),
        }
    }
}

impl<'a> Context<'a> {
    pub(crate) fn ask(&mut self, query: Query) -> Result<Option<&'a Answer>, String> {
        if !self.asked.contains(&query) && self.asked.len() == MAX_QUERIES {
            return Err(format!(
                "a template may read {MAX_QUERIES} variables and services at most"
            ));
        }
        let answer = self.inputs.answers.get(&query);
        self.missing.extend(answer.is_none().then(|| query.clone()));
        self.asked.insert(query);
        Ok(answer)
    }

    pub(crate) fn json(&mut self, query: Query) -> Result<&'a serde_json::Value, String> {
        static NULL: serde_json::Value = serde_json::Value::Null;
        Ok(if let Some(Answer::Json(found)) = self.ask(query)? { found } else { &NULL })
    }

    fn variables(&mut self, query: Query) -> Result<&'a [Variable], String> {
        Ok(if let Some(Answer::Variables(found)) = self.ask(query)? { found } else { &[] })
    }
}

/// Reads `path` or `path@namespace`.
fn place(text: &str) -> (String, String) {
    let (path, namespace) = text.trim().split_once('@').unwrap_or((text.trim(), ""));
    (path.trim_matches('/').to_owned(), namespace.to_owned())
}

fn variable_query(arguments: &[Value]) -> Result<Query, String> {
    let [path] = exactly(arguments)?;
    match place(path.text()?) {
        (path, _) if path.is_empty() => Err("the path is empty".to_owned()),
        (path, namespace) => Ok(Query::Variable { path, namespace }),
    }
}

pub fn variable(context: &mut Context, arguments: &[Value]) -> Outcome {
    let query = variable_query(arguments)?;
    let Some(variable) = context.variables(query.clone())?.first() else {
        context.missing.insert(query);
        return Ok(Value::Nil);
    };
    let items = || variable.items.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    let item = |key: &str, value: &str| {
        Value::record([("Key", key.into()), ("Value", value.into())], Some(value))
    };
    let tuple =
        |key: &str, value: &str| Value::record([("K", key.into()), ("V", value.into())], None);
    let methods = vec![
        ("Keys", Value::list(items().map(|(key, _)| key))),
        ("Values", Value::list(items().map(|(_, value)| value))),
        ("Tuples", Value::list(items().map(|(key, value)| tuple(key, value)))),
        ("ItemsMap", Value::map(items().map(|(key, value)| (key.to_owned(), value.into())))),
        ("Metadata", metadata(variable)),
    ];
    let entries = items().map(|(key, value)| (key.to_owned(), item(key, value))).collect();
    Ok(Value::Map(Arc::new(Map { entries, methods, zero: Some(item("", "")) })))
}

pub fn variable_exists(context: &mut Context, arguments: &[Value]) -> Outcome {
    Ok(Value::Bool(!context.variables(variable_query(arguments)?)?.is_empty()))
}

/// With `await_any`, an empty list counts as missing.
pub fn variables(context: &mut Context, arguments: &[Value], await_any: bool) -> Outcome {
    let (prefix, namespace) = match arguments {
        [] => place(""),
        given => place(exactly::<1>(given)?[0].text()?),
    };
    let query = Query::Variables { prefix, namespace };
    let found = context.variables(query.clone())?;
    context.missing.extend((await_any && found.is_empty()).then_some(query));
    Ok(Value::list(found.iter().map(metadata)))
}

fn metadata(Variable { meta: variable, .. }: &Variable) -> Value {
    let fields = [
        ("Namespace", (*variable.namespace).into()),
        ("Path", variable.path.as_str().into()),
        ("CreateIndex", variable.create_index.cast_signed().into()),
        ("ModifyIndex", variable.modify_index.cast_signed().into()),
    ];
    Value::record(fields, Some(&variable.path))
}

pub fn service(context: &mut Context, arguments: &[Value]) -> Outcome {
    let (name, choose) = match arguments {
        [name] => (name.text()?, String::new()),
        [count, key, name] => (name.text()?, format!("{}|{}", count.int()?, key.text()?)),
        _ => return Err("takes a name, or a count, a key and a name".to_owned()),
    };
    let (tag, name) = name.rsplit_once('.').map_or((None, name), |(tag, name)| (Some(tag), name));
    if name.is_empty() || name.contains('@') {
        return Err("takes NAME or TAG.NAME, of a service in the job's own region".to_owned());
    }
    let instances = match context.ask(Query::Service { name: name.to_owned(), choose })? {
        Some(Answer::Instances(instances)) => &instances[..],
        _ => &[],
    };
    let tagged =
        instances.iter().filter(|it| tag.is_none_or(|tag| it.tags.iter().any(|t| t == tag)));
    Ok(Value::list(tagged.map(|instance| {
        let tags: BTreeSet<_> = instance.tags.iter().map(String::as_str).collect();
        let fields = [
            ("ID", (*instance.id).into()),
            ("Name", (*instance.service_name).into()),
            ("Node", instance.node_id.to_string().into()),
            ("Address", instance.address.as_str().into()),
            ("Port", i64::from(instance.port).into()),
            ("Datacenter", instance.datacenter.as_str().into()),
            ("Tags", Value::list(tags)),
            ("JobID", (*instance.job_id).into()),
            ("AllocID", instance.alloc_id.to_string().into()),
        ];
        Value::record(fields, None)
    })))
}

pub fn services(context: &mut Context, arguments: &[Value]) -> Outcome {
    let [] = exactly(arguments)?;
    let Some(Answer::Services(services)) = context.ask(Query::Services)? else {
        return Ok(Value::Nil);
    };
    Ok(Value::list(services.iter().map(|(name, tags)| {
        let tags = Value::list(tags.iter().map(String::as_str));
        Value::record([("Name", name.as_str().into()), ("Tags", tags)], None)
    })))
}
