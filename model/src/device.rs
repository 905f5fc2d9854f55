//! Devices such as GPUs: as a node offers them, a task asks for them, and an allocation holds them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{DeviceRequest, Extra};

/// A node's devices of one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DeviceGroup {
    #[serde(flatten)]
    pub model: DeviceModel,
    pub instances: Vec<Device>,
    pub attributes: BTreeMap<String, DeviceAttribute>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DeviceModel {
    pub vendor: String,
    #[serde(rename = "Type")]
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Device {
    #[serde(rename = "ID")]
    pub id: String,
    pub healthy: bool,
    pub health_description: String,
    pub locality: Option<Extra>,
}

/// One of its four values is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct DeviceAttribute {
    pub float: Option<f64>,
    pub int: Option<i64>,
    pub string: Option<String>,
    pub bool: Option<bool>,
    pub unit: String,
}

impl DeviceAttribute {
    /// As a constraint would write it, such as `11 GiB`.
    pub fn text(&self) -> Option<String> {
        let number = self.int.map(|n| n.to_string()).or_else(|| self.float.map(|n| n.to_string()));
        (number.map(|number| format!("{number} {}", self.unit).trim_end().to_owned()))
            .or_else(|| self.string.clone())
            .or_else(|| self.bool.map(|flag| flag.to_string()))
    }
}

impl DeviceRequest {
    pub fn names(&self, model: &DeviceModel) -> bool {
        model.has_name(&self.name)
    }
}

impl DeviceModel {
    /// What `name` leaves open is empty.
    pub fn named(name: &str) -> Self {
        let [vendor, kind, name] = parts_of(name).map(str::to_owned);
        Self { vendor, kind, name }
    }

    pub fn has_name(&self, name: &str) -> bool {
        let mut parts = parts_of(name).into_iter().zip([&self.vendor, &self.kind, &self.name]);
        parts.all(|(asked, own)| asked.is_empty() || asked == own)
    }
}

/// The vendor, type and model in `type`, `vendor/type` or `vendor/type/model`.
fn parts_of(name: &str) -> [&str; 3] {
    let Some((vendor, rest)) = name.split_once('/') else { return ["", name, ""] };
    let (kind, model) = rest.split_once('/').unwrap_or((rest, ""));
    [vendor, kind, model]
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AllocatedDevices {
    #[serde(flatten)]
    pub model: DeviceModel,
    #[serde(rename = "DeviceIDs")]
    pub ids: Vec<String>,
}
