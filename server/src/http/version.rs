//! A job's versions.

use drover_model::{JobId, VersionTag};
use drover_rpc::Error;
use drover_rpc::methods::version::*;
use serde::Deserialize;

use super::{Request, Response, Routes};

pub fn routes(routes: &mut Routes) {
    routes.get("/v1/job/*/versions", async |r| {
        let versions = GetVersions {
            job_id: r.name(),
            diffs: r.is_set("diffs")?,
            diff_version: r.param("diff_version")?,
            diff_tag_name: r.text("diff_tag").to_owned(),
        };
        r.found(versions, "job versions", |all| (!all.versions.is_empty()).then_some(all)).await
    });
    routes.put("/v1/job/*/revert", async |r| r.whole::<Revert>(r.body_about("JobID").await?).await);
    routes.put("/v1/job/*/stable", async |r| {
        r.whole::<SetStable>(r.body_about("JobID").await?).await
    });
    routes.put("/v1/job/*/tag", tag);
    routes.delete("/v1/job/*/tag", async |r| {
        let (job_id, name) = job_and_tag(&r)?;
        r.whole(Tag { job_id, name, ..Tag::default() }).await
    });
}

async fn tag(request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Asked {
        version: u64,
        description: String,
    }

    let (job_id, name) = job_and_tag(&request)?;
    let Asked { version, description } = request.body().await?;
    let tag = Some(VersionTag { description, ..VersionTag::default() });
    request.whole(Tag { job_id, name, tag, version }).await
}

fn job_and_tag(request: &Request) -> Result<(JobId, String), Error> {
    let parts = request.subject.rsplit_once("/versions/");
    let malformed = || Error::invalid("the path must be /v1/job/ID/versions/NAME/tag");
    parts.map(|(job, tag)| (job.into(), tag.to_owned())).ok_or_else(malformed)
}
