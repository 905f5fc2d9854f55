//! `Browse.Visitor`

use drover_model::{
    Access, Caller, Capability, Keyword, Level, PoolCapability, Principal, Timestamp,
    VariableCapability,
};
use drover_rpc::methods::visitor::*;
use drover_storage::Topic;

use super::prelude::*;
use super::ui::require_enabled;

pub const RESOURCE: Resource = Resource { endpoints: ENDPOINTS, routes, search: None };

endpoints! {
    visitor;
    Describe: Anyone, none;
}

impl Endpoint for Describe {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let (acls_enabled, variable) = (call.core.config.acl.enabled, self.variable.clone());
        let describe = move |scan: &Scan| {
            let (caller, namespace) = (scan.caller(), &scan.options.namespace);
            let names = scan.walk(scan.state.namespaces()).map(|it| &it.name);
            let namespaces = names.filter(|name| caller.may_see(name)).map(|name| {
                (name.clone(), granted(caller, |it: Capability| caller.may(Some(name), it)))
            });
            let (token_status, token_name) = token(&caller.principal);
            let visitor = Visitor {
                acls_enabled,
                token_status,
                token_name,
                token_expiry: caller.expiry(),
                is_management: caller.is_management(),
                namespaces: namespaces.collect(),
                cluster: cluster_rights(caller),
                variable: granted(caller, |it| caller.may_on_variable(namespace, &variable, it)),
                knows_leader: false,
                now: Timestamp::now(),
            };
            scan.check_time().map(|()| visitor)
        };
        let mut answer = call.scan(Topic::Acl, describe).await?;
        answer.value.knows_leader = answer.meta.known_leader;
        Ok(answer)
    }
}

fn token(principal: &Principal) -> (TokenStatus, String) {
    match principal {
        Principal::Anonymous => (TokenStatus::None, String::new()),
        Principal::Unknown => (TokenStatus::Unknown, String::new()),
        Principal::Lapsed => (TokenStatus::Expired, String::new()),
        Principal::Token(it) if it.name.is_empty() => (TokenStatus::Valid, it.accessor.to_string()),
        Principal::Token(it) => (TokenStatus::Valid, it.name.clone()),
        _ => (TokenStatus::Valid, "An identity".to_owned()),
    }
}

fn granted<K: Keyword + Copy>(caller: &Caller, may: impl Fn(K) -> bool) -> Vec<K> {
    K::VARIANTS.iter().copied().filter(|it| !caller.is_management() && may(*it)).collect()
}

fn cluster_rights(caller: &Caller) -> Vec<String> {
    let all = [
        ("node:read", caller.may_on_nodes(Access::Read)),
        ("node:write", caller.may_on_nodes(Access::Write)),
        ("agent:read", caller.may_on_agents(Access::Read)),
        ("operator:read", caller.may_operate(Access::Read)),
        ("operator:write", caller.may_operate(Access::Write)),
        ("quota:read", caller.may_on_quotas(Access::Read)),
        ("quota:write", caller.may_on_quotas(Access::Write)),
        ("plugin:list", caller.may_on_plugins(Level::List)),
        ("plugin:read", caller.may_on_plugins(Level::Read)),
        ("node_pool:read", caller.may_in_pool(None, PoolCapability::Read)),
        ("variable:write", caller.may_on_some_variable(VariableCapability::Write)),
        ("variable:destroy", caller.may_on_some_variable(VariableCapability::Destroy)),
    ];
    let held = all.into_iter().filter(|(_, may)| *may && !caller.is_management());
    held.map(|(name, _)| name.to_owned()).collect()
}

fn routes(routes: &mut Routes) {
    routes.get("/ui/data/visitor", async |r| {
        require_enabled(&r)?;
        r.reply_with(Describe { variable: r.text("variable").to_owned() }, |it| it).await
    });
}
