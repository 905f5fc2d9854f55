//! A quota's file.

use std::path::Path;

use anyhow::{Context, Result};
use drover_config::hcl1::Value;
use drover_model::{QuotaDevice, QuotaLimit, QuotaResources, QuotaSpec, QuotaStorage};
use serde_json::json;

use crate::commands::sample::Sample;
use crate::commands::spec::Spec;
use crate::{input, terminal};

pub const SAMPLE: Sample = Sample { stem: "spec", hcl: HCL, json: JSON };

const HCL: &str = r#"# A namespace takes it with: drover namespace apply -quota example NAMESPACE
name        = "example"
description = "What one team may use"

# Each region needs a block of its own. What is left out is not limited.
limit {
  region = "global"

  region_limit {
    cpu    = 4000 # MHz
    memory = 4096 # MB

    # device "nvidia/gpu" { count = 1 }

    storage {
      variables    = 10 # MB
      host_volumes = "100 GiB"
    }
  }
}
"#;

const JSON: &str = r#"{
  "Name": "example",
  "Description": "What one team may use",
  "Limits": [
    {
      "Region": "global",
      "RegionLimit": {
        "CPU": 4000,
        "MemoryMB": 4096,
        "Storage": { "VariablesMB": 10, "HostVolumesMB": 102400 }
      }
    }
  ]
}
"#;

/// The quota as the API takes it. JSON is nearly in that form already, and the server checks it.
pub fn read(path: &Path) -> Result<serde_json::Value> {
    let (text, file) = (input::text(path)?, input::name(path));
    let text = text.trim_start_matches('\u{feff}');
    if text.trim_start().starts_with('{') {
        let mut quota: serde_json::Value =
            serde_json::from_str(text).with_context(|| format!("{file} is not valid JSON"))?;
        let limits = quota.get_mut("Limits").and_then(|it| it.as_array_mut()).into_iter().flatten();
        limits.filter_map(|limit| limit.get_mut("RegionLimit")?.as_object_mut()).for_each(respell);
        return Ok(quota);
    }
    let mut spec = Spec::parse(text, file.clone())?;
    let quota = QuotaSpec {
        name: spec.text("name")?.with_context(|| format!("{file} sets no name"))?.into(),
        description: spec.text("description")?.unwrap_or_default(),
        limits: spec.blocks("limit", limit)?,
        ..QuotaSpec::default()
    };
    spec.finish().map(|()| json!(quota))
}

/// The sample of `nomad quota init -json` has spellings that the API does not.
fn respell(limit: &mut serde_json::Map<String, serde_json::Value>) {
    if let Some(storage) = limit.get_mut("Storage").and_then(|it| it.as_object_mut()) {
        for (short, full) in [("Variables", "VariablesMB"), ("HostVolumes", "HostVolumesMB")] {
            if !storage.contains_key(full)
                && let Some(size) = storage.remove(short)
            {
                storage.insert(full.to_owned(), size);
            }
        }
    }
    if limit.get("NodePool").is_some_and(|pool| pool.is_object()) {
        limit.remove("NodePool");
        terminal::warnings(
            r#"the limits under "NodePool" are for no named pool, so they are left out; write them as "NodePools": [{"NodePool": "NAME", "CPU": 500}]"#,
        );
    }
}

fn limit(block: &mut Spec) -> Result<QuotaLimit> {
    Ok(QuotaLimit {
        region: block.text("region")?.unwrap_or_default().into(),
        region_limit: block.block("region_limit", resources)?.unwrap_or_default(),
        variables_limit: amount(block, "variables_limit")?,
        ..QuotaLimit::default()
    })
}

fn resources(block: &mut Spec) -> Result<QuotaResources> {
    let device = |(name, count): (String, _)| QuotaDevice { name: name.into(), count };
    let pool = |(node_pool, limit)| QuotaResources { node_pool, ..limit };
    Ok(QuotaResources {
        node_pool: String::new(),
        cpu_mhz: amount(block, "cpu")?,
        cores: amount(block, "cores")?,
        memory_mb: amount(block, "memory")?,
        memory_max_mb: amount(block, "memory_max")?,
        devices: block.labelled("device", count)?.into_iter().map(device).collect(),
        storage: block.block("storage", storage)?.unwrap_or_default(),
        node_pools: block.labelled("node_pool", resources)?.into_iter().map(pool).collect(),
    })
}

fn amount(block: &mut Spec, key: &str) -> Result<i64> {
    Ok(block.take(key, |value| value.number("a whole number"))?.unwrap_or(0))
}

fn count(block: &mut Spec) -> Result<u32> {
    Ok(block.take("count", |value| value.number("0 or more"))?.unwrap_or(0))
}

fn storage(block: &mut Spec) -> Result<QuotaStorage> {
    // A size is rounded up, since a limit of zero would be none.
    let megabytes = |value: &Value| {
        let size = |_| value.bytes().map(|bytes| QuotaStorage::megabytes(bytes.into()));
        value.number("a number").or_else(size)
    };
    Ok(QuotaStorage {
        variables_mb: block.take("variables", megabytes)?.unwrap_or(0),
        host_volumes_mb: block.take("host_volumes", megabytes)?.unwrap_or(0),
    })
}
