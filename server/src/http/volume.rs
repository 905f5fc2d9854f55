//! Volumes that are made through the API, which Drover refuses by name.

use drover_rpc::Error;

use super::{Response, Routes};

pub fn routes(routes: &mut Routes) {
    routes.put("/v1/volume/host/*", async |_| refuse("dynamic host volumes"));
    routes.put("/v1/volume/csi/*", async |_| refuse("CSI volumes"));
}

fn refuse(feature: &str) -> Response {
    Err(Error::unsupported(format_args!("Drover does not support {feature}")))
}
