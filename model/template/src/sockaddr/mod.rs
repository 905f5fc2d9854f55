//! go-sockaddr's functions, with which an agent's configuration picks among the machine's addresses.

mod address;
mod network;
mod select;
#[cfg(test)]
mod tests;

pub use self::address::{InterfaceAddress, InterfaceFlag};
use crate::functions::{self, Function, Outcome, exactly, regex};
use crate::value::Value;
use crate::{Answer, Context, Error, Inputs, Query, Template, eval, parse};

#[derive(Debug)]
pub struct AddressTemplate(Template);

impl AddressTemplate {
    pub fn parse(source: &str) -> Result<Self, Error> {
        parse::template(source, "{{", "}}", find).map(Self).map_err(|error| match error {
            Error::UnknownFunction { line, name } => {
                Error::Invalid { line, reason: format!("there is no function {name:?}") }
            }
            other => other,
        })
    }

    pub fn render(&self, interfaces: &[InterfaceAddress]) -> Result<String, Error> {
        let (answers, now) = (&Default::default(), Default::default());
        let inputs = &Inputs { env: &|_| None, answers, error_on_missing_key: true, now };
        eval::run(&self.0, &mut Context { interfaces, ..Context::new(inputs) }, &Value::Nil)
    }
}

/// The function `sockaddr` of a job's template, whose arguments make an address template.
pub fn evaluate(context: &mut Context, arguments: &[Value]) -> Outcome {
    let words: Vec<_> = arguments.iter().map(Value::text).collect::<Result<_, _>>()?;
    let source = format!("{{{{ {} }}}}", words.join(" "));
    let template = AddressTemplate::parse(&source).map_err(|error| error.to_string())?;
    if let Some(Answer::Interfaces(interfaces)) = context.ask(Query::Interfaces)? {
        context.interfaces = interfaces;
    }
    eval::run(&template.0, context, &Value::Nil).map(Value::from).map_err(|it| it.to_string())
}

type List = Vec<InterfaceAddress>;

#[rustfmt::skip]
fn find(name: &str) -> Option<Function> {
    Some(match name {
        "GetAllInterfaces" => |context, it| exactly(it).map(|[]| list(context.interfaces.to_vec())),
        "GetDefaultInterfaces" => |context, it| exactly(it).map(|[]| list(those(context, |it| it.is_default))),
        "GetPrivateInterfaces" => |context, it| exactly(it).map(|[]| list(reachable(context, true))),
        "GetPublicInterfaces" => |context, it| exactly(it).map(|[]| list(reachable(context, false))),
        "GetPrivateIP" => |context, it| exactly(it).map(|[]| ips(&reachable(context, true), 1)),
        "GetPublicIP" => |context, it| exactly(it).map(|[]| ips(&reachable(context, false), 1)),
        "GetPrivateIPs" => |context, it| exactly(it).map(|[]| ips(&forwardable(context, true), usize::MAX)),
        "GetPublicIPs" => |context, it| exactly(it).map(|[]| ips(&forwardable(context, false), usize::MAX)),
        "GetInterfaceIPs" => |context, it| Ok(ips(&named(context, it)?, usize::MAX)),
        "GetInterfaceIP" => |context, it| {
            let mut named = named(context, it)?;
            // Nomad finds nothing on an interface that has only loopback or link-local addresses.
            named.sort_by_key(|it| !it.network.is_forwardable());
            Ok(ips(&named, 1))
        },

        "include" => |context, it| select::filter(context, it, true),
        "exclude" => |context, it| select::filter(context, it, false),
        "sort" => |_, it| select::sort(it),
        "unique" => |_, it| select::unique(it),
        "limit" => |_, it| select::limit(it),
        "offset" => |_, it| select::offset(it),
        "math" => |_, it| select::math(it),
        "attr" | "Attr" => |_, it| attribute(it),
        "join" => |_, it| join(it),

        "not" | "eq" | "ne" | "lt" | "le" | "gt" | "ge" | "len" | "index" | "slice" | "print"
        | "println" | "printf" => return functions::find(name),
        _ => return None,
    })
}

fn list(addresses: List) -> Value {
    Value::list(addresses)
}

/// Reads a list of addresses, or a lone one.
fn addresses(value: &Value) -> Result<List, String> {
    let items = value.items().unwrap_or(std::slice::from_ref(value));
    items.iter().map(InterfaceAddress::try_from).collect()
}

fn those(context: &Context, is_wanted: impl Fn(&InterfaceAddress) -> bool) -> List {
    context.interfaces.iter().filter(|it| is_wanted(it)).cloned().collect()
}

/// IPv4 comes first, and then the largest network.
fn ranked(mut addresses: List) -> List {
    addresses.sort_by_key(|it| (it.network.ip.is_ipv6(), it.network.prefix));
    addresses
}

fn forwardable(context: &Context, private: bool) -> List {
    ranked(those(context, |it| it.network.is_forwardable() && it.network.is_private() == private))
}

/// Those that are up, with the default route's interface first.
fn reachable(context: &Context, private: bool) -> List {
    let mut found = forwardable(context, private);
    found.retain(|it| it.flags.contains(&InterfaceFlag::Up));
    found.sort_by_key(|it| !it.is_default);
    found
}

fn named(context: &mut Context, arguments: &[Value]) -> Result<List, String> {
    let [pattern] = exactly(arguments)?;
    let pattern = regex(context, pattern.text()?)?;
    Ok(ranked(those(context, |it| pattern.is_match(&it.name))))
}

fn ips(addresses: &[InterfaceAddress], most: usize) -> Value {
    Vec::from_iter(addresses.iter().take(most).map(|it| it.network.ip.to_string())).join(" ").into()
}

/// Of the first address, and empty if there is none.
fn attribute(arguments: &[Value]) -> Outcome {
    let [name, from] = exactly(arguments)?;
    let name = name.text()?;
    let first = addresses(from)?.first().map(|it| it.attribute(name)).transpose()?;
    Ok(first.unwrap_or_default().into())
}

fn join(arguments: &[Value]) -> Outcome {
    let [name, separator, from] = exactly(arguments)?;
    let name = name.text()?;
    let parts: Vec<_> =
        addresses(from)?.iter().map(|it| it.attribute(name)).collect::<Result<_, _>>()?;
    crate::within_bounds(separator.text()?.len().saturating_mul(parts.len()))?;
    Ok(parts.join(separator.text()?).into())
}
