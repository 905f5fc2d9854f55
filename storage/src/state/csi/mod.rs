//! CSI plugins, volumes and claims. `apply/csi.rs` changes them.

pub(super) mod claim;
pub(super) mod plugin;
pub(super) mod volume;
