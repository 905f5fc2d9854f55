//! The functions that read Vault.

use std::collections::BTreeMap;

use crate::functions::{Function, Outcome, exactly};
use crate::value::Value;
use crate::{Context, Query};

pub fn find(name: &str) -> Option<Function> {
    Some(match name {
        "secret" => secret,
        "secrets" => secrets,
        "pkiCert" => certificate,
        _ => return None,
    })
}

fn path(argument: &Value) -> Result<String, String> {
    match argument.text()?.trim().trim_matches('/') {
        "" => Err("the path is empty".to_owned()),
        path => Ok(path.to_owned()),
    }
}

fn secret(context: &mut Context, arguments: &[Value]) -> Outcome {
    let (first, settings) = arguments.split_first().ok_or("takes a path")?;
    let mut data = BTreeMap::new();
    for setting in settings.iter().filter(|it| it.is_true()) {
        let (key, value) =
            setting.text()?.split_once('=').ok_or("takes KEY=VALUE after the path")?;
        data.insert(key.trim().to_owned(), value.trim().to_owned());
    }
    let query = Query::Secret { path: path(first)?, data };
    let reply = context.json(query.clone())?;
    if reply.is_null() {
        context.missing.insert(query);
        return Ok(Value::Nil);
    }
    let auth = &reply["auth"];
    let login = [
        ("ClientToken", "client_token"),
        ("Accessor", "accessor"),
        ("Policies", "policies"),
        ("Metadata", "metadata"),
        ("LeaseDuration", "lease_duration"),
        ("Renewable", "renewable"),
    ];
    let login = Value::record(login.map(|(name, key)| (name, Value::exact(&auth[key]))), None);
    let fields = [
        ("RequestID", Value::exact(&reply["request_id"])),
        ("LeaseID", Value::exact(&reply["lease_id"])),
        ("LeaseDuration", Value::exact(&reply["lease_duration"])),
        ("Renewable", Value::exact(&reply["renewable"])),
        ("Data", Value::exact(&reply["data"])),
        ("Warnings", Value::exact(&reply["warnings"])),
        ("Auth", if auth.is_null() { Value::Nil } else { login }),
    ];
    Ok(Value::record(fields, None))
}

fn certificate(context: &mut Context, arguments: &[Value]) -> Outcome {
    let data = secret(context, arguments)?.field("Data", false)?;
    let pem = |key| -> Outcome {
        Ok(data.field(key, false)?.text().map_or(String::new(), |it| format!("{it}\n")).into())
    };
    let mut fields = vec![
        ("Cert", pem("certificate")?),
        ("Key", pem("private_key")?),
        ("CA", pem("issuing_ca")?),
        ("CAChain", data.field("ca_chain", false)?),
    ];
    fields.push(("Data", Value::record(fields.clone(), None)));
    Ok(Value::record(fields, None))
}

fn secrets(context: &mut Context, arguments: &[Value]) -> Outcome {
    let [first] = exactly(arguments)?;
    let names = context.json(Query::Secrets { path: path(first)? })?["data"]["keys"].as_array();
    Ok(Value::list(names.into_iter().flatten().map(Value::exact)))
}
