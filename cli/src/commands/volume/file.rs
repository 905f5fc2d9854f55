//! A volume's file.

use std::path::Path;

use anyhow::{Result, bail};
use drover_config::hcl1;
use serde_json::{Value, json};

use super::Type;
use crate::commands::sample::Sample;
use crate::commands::spec::Spec;

pub const CSI_SAMPLE: Sample = Sample {
    stem: "volume",
    hcl: r#"# Have the plugin make it with: drover volume create volume.hcl
type         = "csi"
id           = "data"
name         = "data"
plugin_id    = "example"
capacity_min = "10GiB"

# For storage that exists, give its name there and use: drover volume register
# external_id = "vol-123"

# One block for each pair of modes that jobs may ask for.
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

# The plugin's manual says which of these it takes.
# mount_options { fs_type = "ext4" }
# parameters { tier = "fast" }
# secrets { password = "change me" }
"#,
    json: r#"{
  "type": "csi",
  "id": "data",
  "name": "data",
  "plugin_id": "example",
  "capacity_min": "10GiB",
  "capability": [{ "access_mode": "single-node-writer", "attachment_mode": "file-system" }]
}
"#,
};

pub const HOST_SAMPLE: Sample = Sample {
    stem: "volume",
    hcl: r#"# Have a node make it with: drover volume create volume.hcl
type      = "host"
name      = "data"
plugin_id = "mkdir"

# For a directory that exists, give these two and use: drover volume register
# node_id   = "ID"
# host_path = "/srv/data"

# One block for each pair of modes that jobs may ask for.
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}
"#,
    json: r#"{
  "type": "host",
  "name": "data",
  "plugin_id": "mkdir",
  "capability": [{ "access_mode": "single-node-writer", "attachment_mode": "file-system" }]
}
"#,
};

/// The operators that a constraint may have for a key, in place of `operator` and `value`.
const SHORTHANDS: [&str; 6] =
    ["regexp", "version", "semver", "set_contains", "set_contains_all", "set_contains_any"];

/// The volume as the API takes it.
pub fn read(path: &Path) -> Result<(Type, Value)> {
    parse(Spec::read(path)?)
}

fn parse(mut spec: Spec) -> Result<(Type, Value)> {
    let kind = match spec.text("type")?.map(|kind| kind.to_lowercase()).as_deref() {
        Some("csi") => Type::Csi,
        Some("host") => Type::Host,
        _ => bail!(r#"the file must set type = "csi" or type = "host""#),
    };
    let mut volume = json!({
        "ID": spec.text("id")?,
        "Name": spec.text("name")?,
        "Namespace": spec.text("namespace")?,
        "PluginID": spec.text("plugin_id")?,
        "Parameters": spec.map("parameters")?,
        "RequestedCapabilities": spec.blocks("capability", capability)?,
    });
    let mut size = |key| spec.take(key, hcl1::Value::bytes);
    let (least, most, capacity) = (size("capacity_min")?, size("capacity_max")?, size("capacity")?);
    let own = match kind {
        Type::Csi => json!({
            "RequestedCapacityMin": least,
            "RequestedCapacityMax": most,
            "Capacity": capacity,
            "ExternalID": spec.text("external_id")?,
            "SnapshotID": spec.text("snapshot_id")?,
            "CloneID": spec.text("clone_id")?,
            "Secrets": spec.map("secrets")?,
            "Context": spec.map("context")?,
            "MountOptions": spec.block("mount_options", mount_options)?,
            "RequestedTopologies": spec.block("topology_request", topology_request)?,
        }),
        Type::Host => json!({
            "RequestedCapacityMinBytes": least,
            "RequestedCapacityMaxBytes": most,
            "CapacityBytes": capacity,
            "NodeID": spec.text("node_id")?,
            "NodePool": spec.text("node_pool")?,
            "HostPath": spec.text("host_path")?,
            "Constraints": spec.blocks("constraint", constraint)?,
        }),
    };
    own.as_object().into_iter().flatten().for_each(|(key, value)| volume[key] = value.clone());
    spec.finish().map(|()| (kind, volume))
}

fn capability(block: &mut Spec) -> Result<Value> {
    let (access, attachment) = (block.text("access_mode")?, block.text("attachment_mode")?);
    Ok(json!({ "AccessMode": access, "AttachmentMode": attachment }))
}

fn mount_options(block: &mut Spec) -> Result<Value> {
    // The parser's own complaint would quote the flags, which may hold a password.
    let flags = block.take("mount_flags", |value| {
        value.texts().map(|flags| json!(flags)).map_err(|_| "must be a list of texts".to_owned())
    })?;
    Ok(json!({ "FSType": block.text("fs_type")?, "MountFlags": flags }))
}

fn topology_request(block: &mut Spec) -> Result<Value> {
    let topologies = |list: &mut Spec| {
        list.blocks("topology", |topology| Ok(json!({ "Segments": topology.map("segments")? })))
    };
    Ok(json!({
        "Required": block.merged("required", topologies)?,
        "Preferred": block.merged("preferred", topologies)?,
    }))
}

fn constraint(block: &mut Spec) -> Result<Value> {
    let (mut operator, mut value) = (block.text("operator")?, block.text("value")?);
    for name in SHORTHANDS {
        if let Some(operand) = block.text(name)? {
            (operator, value) = (Some(name.to_owned()), Some(operand));
        }
    }
    let operator = operator.as_deref().unwrap_or("=");
    Ok(json!({ "LTarget": block.text("attribute")?, "Operand": operator, "RTarget": value }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Result<Value> {
        Ok(parse(Spec::parse(text, "v.hcl".to_owned())?)?.1)
    }

    #[test]
    fn each_sample_says_the_same_in_both_forms() {
        for sample in [CSI_SAMPLE, HOST_SAMPLE] {
            assert_eq!(parsed(sample.hcl).unwrap(), parsed(sample.json).unwrap());
        }
    }

    #[test]
    fn topologies_read_alike_in_hcl_and_json() {
        let hcl = r#"type = "csi" topology_request { required {
            topology { segments { rack = "1" } } topology { segments { rack = "2", zone = "a" } } } }"#;
        let json = r#"{"type": "csi", "topology_request": {"required": [
            {"topology": {"segments": {"rack": "1"}}},
            {"topology": {"segments": {"rack": "2", "zone": "a"}}}]}}"#;
        let expected =
            json!([{"Segments": {"rack": "1"}}, {"Segments": {"rack": "2", "zone": "a"}}]);
        for text in [hcl, json] {
            assert_eq!(parsed(text).unwrap()["RequestedTopologies"]["Required"], expected);
        }
    }

    #[test]
    fn a_fault_is_named_without_its_secret() {
        for (text, expected) in [
            (r#"name = "a""#, "must set type"),
            (r#"type = "host" external_id = "a""#, r#"not support "external_id""#),
            (r#"type = "csi" capacity_min = "big""#, "v.hcl:1: capacity_min must be a size"),
            (r#"type = "csi" secrets = "hush""#, "secrets must be a block"),
            (r#"type = "csi" mount_options { mount_flags = "hush" }"#, "must be a list"),
        ] {
            let error = parsed(text).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("hush"), "{error}");
        }
    }
}
