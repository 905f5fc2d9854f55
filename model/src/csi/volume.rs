//! A CSI volume: what may be registered, and what an update may change.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use crate::keyword::keywords;
use crate::{CsiPluginId, CsiVolumeId, Index, MaybeKeyword, MountOptions, Namespace, Timestamp};

const MAX_ID_BYTES: usize = 256;
/// As JSON. Each claim writes the volume again.
const MAX_VOLUME_BYTES: usize = 64 << 10;
/// What readers see of mount flags, which may hold passwords.
const REDACTED: &str = "[REDACTED]";

keywords! {
    CsiAccessMode "unknown access mode" {
        SingleNodeWriter = "single-node-writer",
        SingleNodeReaderOnly = "single-node-reader-only",
        MultiNodeReaderOnly = "multi-node-reader-only",
        MultiNodeSingleWriter = "multi-node-single-writer",
        MultiNodeMultiWriter = "multi-node-multi-writer",
    }

    CsiAttachmentMode "unknown attachment mode" {
        FileSystem = "file-system",
        BlockDevice = "block-device",
    }
}

impl CsiAccessMode {
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::SingleNodeReaderOnly | Self::MultiNodeReaderOnly)
    }

    pub fn shares_writing(self) -> bool {
        self == Self::MultiNodeMultiWriter
    }

    pub fn spans_nodes(self) -> bool {
        !matches!(self, Self::SingleNodeWriter | Self::SingleNodeReaderOnly)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CsiVolumeKey {
    pub namespace: Namespace,
    pub id: CsiVolumeId,
}

impl CsiVolumeKey {
    pub fn new(namespace: &Namespace, id: impl Into<CsiVolumeId>) -> Self {
        Self { namespace: namespace.clone(), id: id.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiVolume {
    #[serde(rename = "ID")]
    pub id: CsiVolumeId,
    pub namespace: Namespace,
    pub name: String,
    #[serde(rename = "PluginID")]
    pub plugin_id: CsiPluginId,
    /// The storage system's name for it. See [`Self::remote_id`].
    #[serde(rename = "ExternalID")]
    pub external_id: String,
    #[serde(rename = "CloneID")]
    pub clone_id: String,
    #[serde(rename = "SnapshotID")]
    pub snapshot_id: String,
    pub requested_capabilities: Vec<CsiCapability>,
    pub requested_topologies: Option<CsiTopologyRequest>,
    /// Where it can be mounted. None means anywhere.
    #[serde(deserialize_with = "CsiTopology::without_nils")]
    pub topologies: Vec<CsiTopology>,
    pub mount_options: Option<MountOptions>,
    pub secrets: CsiSecrets,
    pub parameters: BTreeMap<String, String>,
    pub context: BTreeMap<String, String>,
    /// In bytes, as are the next two. Zero if it is not known.
    pub capacity: i64,
    pub requested_capacity_min: i64,
    pub requested_capacity_max: i64,
    /// The first claim sets this and the next, and the last release clears them.
    pub access_mode: MaybeKeyword<CsiAccessMode>,
    pub attachment_mode: MaybeKeyword<CsiAttachmentMode>,
    pub current_readers: u32,
    pub current_writers: u32,
    /// The last few nodes that it was detached from, by the storage system's names for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub detached_from: Vec<String>,
    pub create_index: Index,
    pub modify_index: Index,
    pub create_time: Timestamp,
    pub modify_time: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiCapability {
    pub access_mode: MaybeKeyword<CsiAccessMode>,
    pub attachment_mode: MaybeKeyword<CsiAttachmentMode>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiTopology {
    pub segments: BTreeMap<String, String>,
}

impl CsiTopology {
    /// Clients put nil among the topologies of a volume that they have created.
    pub fn without_nils<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Self>, D::Error> {
        Ok(Vec::<Option<Self>>::deserialize(from)?.into_iter().flatten().collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct CsiTopologyRequest {
    #[serde(deserialize_with = "CsiTopology::without_nils")]
    pub required: Vec<CsiTopology>,
    #[serde(deserialize_with = "CsiTopology::without_nils")]
    pub preferred: Vec<CsiTopology>,
}

/// What a plugin needs to reach the storage system. Only nodes are given them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CsiSecrets(pub BTreeMap<String, String>);

impl CsiSecrets {
    pub fn overridden_by(&self, others: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(others.0.clone()).collect())
    }
}

impl fmt::Debug for CsiSecrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// Why a volume cannot be stored as it is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum InvalidCsiVolume {
    #[error("missing volume id")]
    NoId,
    #[error("a volume id has at most {MAX_ID_BYTES} bytes, and no slash or control character")]
    BadId,
    #[error("missing plugin id")]
    NoPlugin,
    #[error("must include at least one capability block")]
    NoCapability,
    #[error("a capability cannot have the access mode {0:?}")]
    AccessMode(String),
    #[error("a capability cannot have the attachment mode {0:?}")]
    AttachmentMode(String),
    #[error("mount options not allowed for block-device")]
    MountsBlockDevice,
    #[error("only one of snapshot_id and clone_id is allowed")]
    TwoSources,
    #[error("a requested topology is missing its segments")]
    EmptyTopology,
    #[error("a requested capacity cannot be negative")]
    NegativeCapacity,
    #[error("max requested capacity ({max} bytes) is less than the minimum or current {least}")]
    TooSmall { max: i64, least: i64 },
    #[error("a volume has at most {MAX_VOLUME_BYTES} bytes as JSON")]
    TooLarge,
    #[error("volume {0} cannot be updated")]
    Fixed(String),
    #[error("can not update mount options while volume is in use")]
    MountOptionsInUse,
    #[error(
        "volume requested capabilities update was not compatible with existing capability in use"
    )]
    CapabilityInUse,
}

fn check(holds: bool, problem: InvalidCsiVolume) -> Result<(), InvalidCsiVolume> {
    if holds { Ok(()) } else { Err(problem) }
}

/// What an update leaves out stays, and what it gives has to be the same.
fn check_fixed<T: Default + PartialEq>(
    what: &str,
    old: &T,
    new: &T,
) -> Result<(), InvalidCsiVolume> {
    check(new == old || *new == T::default(), InvalidCsiVolume::Fixed(what.to_owned()))
}

impl CsiVolume {
    pub fn key(&self) -> CsiVolumeKey {
        CsiVolumeKey::new(&self.namespace, self.id.clone())
    }

    /// What plugins know it by.
    pub fn remote_id(&self) -> &str {
        if self.external_id.is_empty() { &self.id } else { &self.external_id }
    }

    pub fn is_claimed(&self) -> bool {
        self.current_readers > 0 || self.current_writers > 0
    }

    /// Whether any of its capabilities has such an access mode.
    pub fn allows(&self, is_such: impl Fn(CsiAccessMode) -> bool) -> bool {
        self.requested_capabilities.iter().filter_map(|it| it.access_mode.known()).any(is_such)
    }

    pub fn is_writable(&self) -> bool {
        self.allows(|mode| !mode.is_read_only())
    }

    /// Whether a node with this topology has all the segments of one of the volume's.
    pub fn is_reachable_from(&self, node: Option<&CsiTopology>) -> bool {
        let has = |(key, value)| node.and_then(|node| node.segments.get(key)) == Some(value);
        self.topologies.is_empty() || self.topologies.iter().any(|it| it.segments.iter().all(has))
    }

    /// As anyone but a node that mounts it may see it.
    pub fn redacted(&self) -> Self {
        let mut shown = Self { secrets: CsiSecrets::default(), ..self.clone() };
        if let Some(options) = shown.mount_options.as_mut().filter(|it| !it.mount_flags.is_empty())
        {
            options.mount_flags = vec![REDACTED.to_owned()];
        }
        shown
    }

    /// Checks a volume that a user has sent, and clears what only the servers may set.
    pub fn admit(mut self, requested: &Namespace) -> Result<Self, InvalidCsiVolume> {
        if self.namespace.is_empty() {
            self.namespace = requested.clone();
        }
        self.mount_options.take_if(|it| it.fs_type.is_empty() && it.mount_flags.is_empty());
        self.requested_topologies.take_if(|it| *it == CsiTopologyRequest::default());
        self.validate()?;
        Ok(Self {
            capacity: 0,
            access_mode: MaybeKeyword::Unset,
            attachment_mode: MaybeKeyword::Unset,
            current_readers: 0,
            current_writers: 0,
            detached_from: Vec::new(),
            create_index: 0,
            ..self
        })
    }

    fn validate(&self) -> Result<(), InvalidCsiVolume> {
        use InvalidCsiVolume::*;
        check(!self.id.is_empty(), NoId)?;
        let is_plain = !self.id.contains(|c: char| c == '/' || c.is_control());
        check(is_plain && self.id.len() <= MAX_ID_BYTES, BadId)?;
        check(serde_json::to_vec(self).is_ok_and(|it| it.len() <= MAX_VOLUME_BYTES), TooLarge)?;
        check(!self.plugin_id.is_empty(), NoPlugin)?;
        check(self.snapshot_id.is_empty() || self.clone_id.is_empty(), TwoSources)?;
        check(!self.requested_capabilities.is_empty(), NoCapability)?;
        for CsiCapability { access_mode, attachment_mode } in &self.requested_capabilities {
            check(access_mode.known().is_some(), AccessMode(access_mode.to_string()))?;
            check(attachment_mode.known().is_some(), AttachmentMode(attachment_mode.to_string()))?;
        }
        let mut modes = self.requested_capabilities.iter().map(|it| it.attachment_mode.known());
        let can_be_mounted = modes.any(|mode| mode == Some(CsiAttachmentMode::FileSystem));
        check(can_be_mounted || self.mount_options.is_none(), MountsBlockDevice)?;
        let mut topologies =
            self.requested_topologies.iter().flat_map(|it| it.required.iter().chain(&it.preferred));
        check(topologies.all(|it| !it.segments.is_empty()), EmptyTopology)?;
        check(self.requested_capacity_min.min(self.requested_capacity_max) >= 0, NegativeCapacity)?;
        self.check_room_for(self.requested_capacity_min)
    }

    fn check_room_for(&self, least: i64) -> Result<(), InvalidCsiVolume> {
        let max = self.requested_capacity_max;
        check(max == 0 || max >= least, InvalidCsiVolume::TooSmall { max, least })
    }

    /// The volume once `new` is registered in its place.
    pub fn updated(&self, new: &Self) -> Result<Self, InvalidCsiVolume> {
        check_fixed("name", &self.name, &new.name)?;
        check_fixed("plugin ID", &self.plugin_id, &new.plugin_id)?;
        check_fixed("external ID", &self.remote_id(), &new.external_id.as_str())?;
        check_fixed("clone ID", &self.clone_id, &new.clone_id)?;
        check_fixed("snapshot ID", &self.snapshot_id, &new.snapshot_id)?;
        check_fixed("parameters", &self.parameters, &new.parameters)?;
        check_fixed("topology request", &self.requested_topologies, &new.requested_topologies)?;
        if new.requested_capacity_max != self.requested_capacity_max {
            new.check_room_for(self.capacity)?;
        }
        let is_as_shown = new.mount_options == self.redacted().mount_options;
        let mount_options = if is_as_shown { &self.mount_options } else { &new.mount_options };
        if self.is_claimed() {
            check(*mount_options == self.mount_options, InvalidCsiVolume::MountOptionsInUse)?;
            let in_use = CsiCapability {
                access_mode: self.access_mode.clone(),
                attachment_mode: self.attachment_mode.clone(),
            };
            let [had, has] = [self, new].map(|it| it.requested_capabilities.contains(&in_use));
            let may_share = new.allows(CsiAccessMode::shares_writing);
            let is_kept = (has || !had) && (may_share || self.current_writers <= 1);
            let is_same = new.requested_capabilities == self.requested_capabilities;
            check(is_kept || is_same, InvalidCsiVolume::CapabilityInUse)?;
        }
        Ok(Self {
            requested_capabilities: new.requested_capabilities.clone(),
            mount_options: mount_options.clone(),
            secrets: new.secrets.clone(),
            context: if new.context.is_empty() { &self.context } else { &new.context }.clone(),
            capacity: self.capacity.max(new.capacity),
            requested_capacity_min: new.requested_capacity_min,
            requested_capacity_max: new.requested_capacity_max,
            ..self.clone()
        })
    }

    /// Whether it has to grow in order to become `new`. One of unknown size does so only when its
    /// minimum is raised.
    pub fn must_expand_to(&self, new: &Self) -> bool {
        new.requested_capacity_min > self.capacity.max(self.requested_capacity_min)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Extra, from_json};

    fn capability(access: &str, attachment: &str) -> Value {
        json!({"RequestedCapabilities": [{"AccessMode": access, "AttachmentMode": attachment}]})
    }

    fn volume(changes: &[Value]) -> CsiVolume {
        let base = [
            json!({"ID": "v", "Name": "n", "PluginID": "p", "Secrets": {"password": "hush"}}),
            json!({"MountOptions": {"MountFlags": ["password=hush"]}}),
            capability("single-node-writer", "file-system"),
        ];
        let parts = base.iter().chain(changes).flat_map(|it| it.as_object().unwrap().clone());
        from_json(Extra::from_iter(parts).into()).unwrap()
    }

    #[test]
    fn what_is_wrong_with_a_volume_is_named() {
        for (change, expected) in [
            (json!({"ID": ""}), "missing volume id"),
            (json!({"ID": "../v"}), "no slash"),
            (json!({"PluginID": ""}), "missing plugin id"),
            (json!({"Name": "n".repeat(MAX_VOLUME_BYTES)}), "at most 65536 bytes"),
            (json!({"CloneID": "a", "SnapshotID": "b"}), "only one of"),
            (json!({"RequestedCapabilities": []}), "at least one capability"),
            (capability("", "file-system"), r#"access mode """#),
            (capability("single-node-writer", "disk"), r#"attachment mode "disk""#),
            (capability("single-node-writer", "block-device"), "mount options not allowed"),
            (json!({"RequestedTopologies": {"Preferred": [{}]}}), "missing its segments"),
            (json!({"RequestedCapacityMin": -1}), "negative"),
            (json!({"RequestedCapacityMin": 2, "RequestedCapacityMax": 1}), "less than"),
        ] {
            let problem = volume(&[change]).admit(&"default".into()).unwrap_err().to_string();
            assert!(problem.contains(expected), "{problem}");
        }
    }

    #[test]
    fn an_update_changes_only_what_the_storage_and_the_claims_can_bear() {
        let claimed = volume(&[json!({
            "ExternalID": "x", "Capacity": 10, "Context": {"a": "b"}, "CurrentWriters": 1,
            "AccessMode": "single-node-writer", "AttachmentMode": "file-system",
        })]);
        for (change, expected) in [
            (json!({"Name": "other"}), "name cannot"),
            (json!({"ExternalID": "y"}), "external ID cannot"),
            (json!({"Parameters": {"a": "b"}}), "parameters cannot"),
            (json!({"RequestedCapacityMax": 5}), "less than"),
            (json!({"MountOptions": {"FSType": "xfs"}}), "mount options"),
            (capability("multi-node-multi-writer", "file-system"), "capability in use"),
        ] {
            let problem = claimed.updated(&volume(&[change])).unwrap_err().to_string();
            assert!(problem.contains(expected), "{problem}");
        }
        assert_eq!(claimed.updated(&volume(&[])), Ok(claimed.clone()));

        let shown = claimed.redacted();
        assert!(!json!(shown).to_string().contains("hush"));
        assert_eq!(claimed.updated(&shown).unwrap().mount_options, claimed.mount_options);
    }

    #[test]
    fn a_node_needs_all_the_segments_of_one_topology() {
        let zones = [json!(null), json!({"Segments": {"zone": "a", "rack": "1"}})];
        let volume = volume(&[json!({"Topologies": zones})]);
        let reaches = |segments: Value| {
            volume.is_reachable_from(Some(&from_json(json!({"Segments": segments})).unwrap()))
        };
        assert!(reaches(json!({"zone": "a", "rack": "1", "row": "7"})));
        assert!(!reaches(json!({"zone": "a"})) && !volume.is_reachable_from(None));
    }
}
