//! Host volumes and CSI volumes.

use super::*;
use crate::host_volumes::sticky_job;

pub fn a_host_volume_shows_its_holder_and_its_claim(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let volume = json!({"Name": "data", "PluginID": "mkdir", "NodeID": site.node_id(STOCK)});
    root.put("/v1/volume/host/create", &json!({"Volume": volume})).json();
    browser.click("Volumes");
    browser.sees(ROW, &["data", "ready", "nobody", STOCK]);
    root.run(&sticky_job("keeper"));
    browser.sees(ROW, &["data", "1 allocation", "1 sticky claim"]);
    site.look("host-volumes");
    browser.click("data");
    browser.sees("section", &["Held by", "keeper.main[0]", "running"]);
    site.look("host-volume");
    root.delete("/v1/job/keeper").json();
    browser.sees("main", &["No allocation holds it", "Sticky claims", "keeper.main[0]"]);
}

pub fn a_csi_volume_shows_its_writer(site: &Site) {
    let (browser, root) = (&site.browser, site.root());
    let _storage = CsiStorage::start(root, 1);
    let modes = json!({"AccessMode": "single-node-writer", "AttachmentMode": "file-system"});
    let volume = json!({
        "ID": "data", "Name": "disk", "PluginID": "disks", "RequestedCapabilities": [modes],
        "Secrets": {"key": "hush"}, "MountOptions": {"MountFlags": ["password=hush"]},
    });
    root.put("/v1/volume/csi/data/create", &json!({"Volumes": [volume]})).json();
    root.run(&CsiStorage::job("writer", false));
    browser.click("Volumes");
    browser.click("CSI");
    browser.sees(ROW, &["data", "ready", "1 writer", "disks"]);
    site.look("csi-volumes");
    browser.click("data");
    browser.sees(ROW, &["writer.main[0]", "running", "writes", STOCK]);
    site.look("csi-volume");
}
