//! Search.

use drover_rpc::methods::search::*;
use serde::Deserialize;

use super::{Request, Response, Routes};

pub fn routes(routes: &mut Routes) {
    routes.put("/v1/search", by_prefix);
    routes.put("/v1/search/fuzzy", async |r| r.whole(r.body::<ByText>().await?).await);
}

async fn by_prefix(mut request: Request) -> Response {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Asked {
        prefix: String,
        context: Context,
    }

    let Asked { prefix, context } = request.body().await?;
    request.options.prefix = prefix;
    request.whole(ByPrefix { context }).await
}
