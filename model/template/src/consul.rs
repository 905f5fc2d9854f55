//! The functions that read Consul's keys, services and nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use crate::functions::{Function, Outcome, exactly};
use crate::value::{Map, Value};
use crate::{Context, Query, WORK_PER_STEP};

/// From the worst to the best.
const STATUSES: [&str; 4] = ["maintenance", "critical", "warning", "passing"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConsulTable {
    Key,
    Keys,
    Service,
    Services,
    Node,
    Nodes,
    Datacenters,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConsulQuery {
    pub table: ConsulTable,
    /// Of a key, a prefix, a service or a node. A node without one is the local agent's.
    pub name: String,
    /// Empty for the local agent's.
    pub datacenter: String,
}

impl fmt::Display for ConsulQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.table {
            ConsulTable::Key => "kv.block",
            ConsulTable::Keys => "kv.list",
            ConsulTable::Service => "health.service",
            ConsulTable::Services => "catalog.services",
            ConsulTable::Node => "catalog.node",
            ConsulTable::Nodes => "catalog.nodes",
            ConsulTable::Datacenters => "catalog.datacenters",
        };
        let at = if self.datacenter.is_empty() { "" } else { "@" };
        write!(f, "{kind}({}{at}{})", self.name, self.datacenter)
    }
}

#[rustfmt::skip]
pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "key" => |context, it| {
            let query = key_query(&exactly::<1>(it)?[0])?;
            let found = key(context, query.clone())?;
            context.missing.extend(found.is_none().then_some(query));
            Ok(found.unwrap_or_default().into())
        },
        "keyExists" => |context, it| Ok(key(context, key_query(&exactly::<1>(it)?[0])?)?.is_some().into()),
        "keyOrDefault" => |context, it| {
            let [path, default] = exactly(it)?;
            let found = key(context, key_query(path)?)?.filter(|text| !text.is_empty());
            Ok(found.map_or_else(|| default.clone(), Value::from))
        },
        "ls" => |context, it| pairs(context, it, false, false),
        "safeLs" => |context, it| pairs(context, it, false, true),
        "tree" => |context, it| pairs(context, it, true, false),
        "safeTree" => |context, it| pairs(context, it, true, true),
        "service" => service,
        "services" => services,
        "node" => node,
        "nodes" => |context, it| {
            let mut nodes = Vec::from_iter(items(context.json(optional(ConsulTable::Nodes, it)?)?));
            nodes.sort_by_key(|node| text(&node["Node"]));
            Ok(Value::list(nodes.into_iter().map(node_record)))
        },
        "datacenters" => |context, it| {
            let [] = exactly(it)?;
            Ok(sorted(context.json(optional(ConsulTable::Datacenters, it)?)?))
        },
        "byTag" => by_tag,
        _ => return None,
    })
}

/// Reads `NAME` or `NAME@DATACENTER`.
fn query(table: ConsulTable, place: &str) -> Result<Query, String> {
    if place.contains('?') || (place.contains('~') && table > ConsulTable::Keys) {
        return Err("the built-in worker takes no ?QUERY and no ~NEAR".to_owned());
    }
    let (name, datacenter) = place.trim().split_once('@').unwrap_or((place.trim(), ""));
    let (name, datacenter) = (name.trim_start_matches('/').to_owned(), datacenter.to_owned());
    if name.is_empty() && matches!(table, ConsulTable::Key | ConsulTable::Service) {
        return Err("the name is empty".to_owned());
    }
    Ok(Query::Consul(ConsulQuery { table, name, datacenter }))
}

fn optional(table: ConsulTable, arguments: &[Value]) -> Result<Query, String> {
    match arguments {
        [] => query(table, ""),
        given => query(table, exactly::<1>(given)?[0].text()?),
    }
}

fn key_query(path: &Value) -> Result<Query, String> {
    query(ConsulTable::Key, path.text()?)
}

fn key(context: &mut Context, query: Query) -> Result<Option<String>, String> {
    context.json(query)?.get(0).map(content).transpose()
}

fn content(pair: &Json) -> Result<String, String> {
    let bytes = BASE64_STANDARD.decode(text(&pair["Value"])).map_err(|it| it.to_string())?;
    String::from_utf8(bytes).map_err(|_| "the built-in worker renders only UTF-8 text".to_owned())
}

/// With `await_any`, an empty list counts as missing.
fn pairs(context: &mut Context, arguments: &[Value], is_deep: bool, await_any: bool) -> Outcome {
    let [place] = exactly(arguments)?;
    let prefix = place.text()?.trim().trim_start_matches('/').split('@').next().unwrap_or_default();
    let (query, mut found) = (query(ConsulTable::Keys, place.text()?)?, Vec::new());
    for pair in items(context.json(query.clone())?) {
        let path = text(&pair["Key"]);
        let key = path.strip_prefix(prefix).unwrap_or(path).trim_start_matches('/');
        if key.is_empty() || key.ends_with('/') || (key.contains('/') && !is_deep) {
            continue;
        }
        let value = content(pair)?;
        context.spend(WORK_PER_STEP + value.len())?;
        let mut fields = vec![("Path", path.into()), ("Key", key.into()), ("Value", value.into())];
        let numbers = ["CreateIndex", "ModifyIndex", "LockIndex", "Flags"];
        fields.extend(numbers.map(|name| (name, Value::exact(&pair[name]))));
        found.push(Value::record(fields, None));
    }
    context.missing.extend((await_any && found.is_empty()).then_some(query));
    Ok(Value::list(found))
}

/// Takes `TAG.NAME@DATACENTER|STATUS,STATUS`, of which only the name is needed.
fn service(context: &mut Context, arguments: &[Value]) -> Outcome {
    let words: Vec<_> = arguments.iter().map(Value::text).collect::<Result<_, _>>()?;
    let whole = words.join("|");
    let (place, statuses) = whole.split_once('|').unwrap_or((&whole, "passing"));
    let statuses = Vec::from_iter(statuses.split(',').map(str::trim));
    if !statuses.iter().all(|status| *status == "any" || STATUSES.contains(status)) {
        return Err(format!("a status is any, or one of {}", STATUSES.join(", ")));
    }
    let name = place.split('@').next().unwrap_or_default();
    let tag = name.rsplit_once('.').map(|(tag, _)| tag);
    let query = query(ConsulTable::Service, &place[tag.map_or(0, |tag| tag.len() + 1)..])?;
    let mut entries = Vec::from_iter(items(context.json(query)?));
    context.spend(entries.len() * WORK_PER_STEP)?;
    entries.retain(|entry| {
        tag.is_none_or(|tag| items(&entry["Service"]["Tags"]).any(|it| it == tag))
            && (statuses.contains(&"any") || statuses.contains(&status(entry)))
    });
    entries.sort_by_key(|entry| (text(&entry["Node"]["Node"]), text(&entry["Service"]["ID"])));
    Ok(Value::list(entries.into_iter().map(instance)))
}

fn status(entry: &Json) -> &'static str {
    let has = |status: &&str| {
        items(&entry["Checks"]).any(|check| match *status {
            "maintenance" => ["_node_maintenance", "_service_maintenance:"]
                .iter()
                .any(|prefix| text(&check["CheckID"]).starts_with(prefix)),
            status => check["Status"] == status,
        })
    };
    STATUSES.into_iter().find(has).unwrap_or("passing")
}

fn instance(entry: &Json) -> Value {
    let (node, service) = (&entry["Node"], &entry["Service"]);
    let owner = if text(&service["Address"]).is_empty() { node } else { service };
    let fields = [
        ("Node", text(&node["Node"]).into()),
        ("NodeID", text(&node["ID"]).into()),
        ("NodeAddress", text(&node["Address"]).into()),
        ("NodeTaggedAddresses", texts(&node["TaggedAddresses"])),
        ("NodeMeta", texts(&node["Meta"])),
        ("ServiceMeta", texts(&service["Meta"])),
        ("Address", text(&owner["Address"]).into()),
        ("ServiceTaggedAddresses", Value::exact(&service["TaggedAddresses"])),
        ("ID", text(&service["ID"]).into()),
        ("Name", text(&service["Service"]).into()),
        ("Tags", sorted(&service["Tags"])),
        ("Checks", Value::exact(&entry["Checks"])),
        ("Status", status(entry).into()),
        ("Port", Value::exact(&service["Port"])),
        ("Weights", Value::exact(&service["Weights"])),
    ];
    Value::record(fields, None)
}

fn services(context: &mut Context, arguments: &[Value]) -> Outcome {
    let all = context.json(optional(ConsulTable::Services, arguments)?)?.as_object();
    let by_name = BTreeMap::from_iter(all.into_iter().flatten());
    Ok(Value::list(by_name.into_iter().map(|(name, tags)| {
        Value::record([("Name", name.as_str().into()), ("Tags", sorted(tags))], None)
    })))
}

fn node(context: &mut Context, arguments: &[Value]) -> Outcome {
    let found = context.json(optional(ConsulTable::Node, arguments)?)?;
    let by_id = BTreeMap::from_iter(found["Services"].as_object().into_iter().flatten());
    let services = Value::list(by_id.into_values().map(Value::exact));
    let node = if found.is_null() { Value::Nil } else { node_record(&found["Node"]) };
    Ok(Value::record([("Node", node), ("Services", services)], None))
}

fn node_record(node: &Json) -> Value {
    let plain = ["ID", "Node", "Address", "Datacenter"].map(|it| (it, text(&node[it]).into()));
    let maps = ["TaggedAddresses", "Meta"].map(|it| (it, texts(&node[it])));
    Value::record(Vec::from_iter(plain.into_iter().chain(maps)), None)
}

fn by_tag(context: &mut Context, arguments: &[Value]) -> Outcome {
    let [services] = exactly(arguments)?;
    let mut groups = BTreeMap::<String, Vec<Value>>::new();
    // A map could pass for a service, and be nested in itself without end.
    for service in services.items()?.iter().filter(|it| matches!(it, Value::Record(_))) {
        for tag in service.field("Tags", true)?.items()? {
            context.spend(WORK_PER_STEP)?;
            groups.entry(tag.text()?.to_owned()).or_default().push(service.clone());
        }
    }
    Ok(Value::map(groups.into_iter().map(|(tag, services)| (tag, Value::list(services)))))
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

fn sorted(list: &Json) -> Value {
    Value::list(BTreeSet::from_iter(items(list).map(text)))
}

/// A map in which an absent key reads as empty text.
fn texts(map: &Json) -> Value {
    let members = map.as_object().into_iter().flatten();
    let entries = members.map(|(key, value)| (key.clone(), text(value).into())).collect();
    Value::Map(Map { entries, methods: Vec::new(), zero: Some("".into()) }.into())
}
