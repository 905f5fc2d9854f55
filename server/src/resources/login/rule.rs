//! Binding rules.

use drover_model::{BindingRule, BindingRuleId, Time, Timestamp};
use drover_rpc::methods::login::*;
use drover_storage::{AclCommand, AclRefusal};

use crate::blocking::run_blocking;
use crate::resources::acl::{change_acl, exactly_one, list_acl, read_acl, require_acls};
use crate::resources::prelude::*;

impl Endpoint for UpsertBindingRules {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require_acls(call)?;
        let mut rule = exactly_one(&self.rules, "binding rule")?;
        let (now, mut seen) = (Time(Timestamp::now()), None);
        (rule.create_time, rule.modify_time) = (now, now);
        if rule.id.is_unset() {
            rule.id = BindingRuleId::random();
        } else {
            let state = call.state_before_commit();
            let stored = state.acl().binding_rule(rule.id);
            let stored = stored.ok_or_else(|| Error::invalid(AclRefusal::NoBindingRule))?;
            rule.complete(stored);
            (rule.create_time, seen) = (stored.create_time, Some(stored.modify_index));
        }

        let invalid = |why| Error::invalid(format_args!("invalid binding rule: {why}"));
        let check = move || drover_login::check_rule(&rule).map(|()| rule);
        let rule = run_blocking((), check).await?.map_err(invalid)?;
        let id = rule.id;
        let applied = change_acl(call, AclCommand::PutBindingRule { rule, seen }).await?;
        let state = call.state_after(&applied);
        let stored = required(state.acl().binding_rule(id), "the rule has been deleted since")?;
        Ok(Answer::at(applied.index, BindingRules { rules: vec![BindingRule::clone(stored)] }))
    }
}

impl Endpoint for DeleteBindingRules {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        if call.is_replica() {
            return call.in_authoritative_region(self).await;
        }
        require(!self.ids.is_empty(), "must specify at least one binding rule")?;
        let command = AclCommand::DeleteBindingRules(self.ids.clone());
        Ok(Answer::at(change_acl(call, command).await?.index, Empty {}))
    }
}

impl Endpoint for ListBindingRules {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let page = |scan: &Scan| {
            let rules = scan.state.acl().binding_rules();
            scan.sorted_page(
                rules.filter(|rule| scan.has_prefix(&rule.id.to_string())),
                |rule| rule.id.to_string(),
                |rule| Ok(scan.passes_filter(&[rule])?.then(|| BindingRule::clone(rule))),
            )
        };
        list_acl(call, page, |rules| BindingRules { rules }).await
    }
}

impl Endpoint for GetBindingRule {
    async fn answer(&self, call: &Call<'_>) -> Reply<Self> {
        let id = required(self.id.get(), "missing binding rule ID")?;
        read_acl(call, |acl, _| {
            Ok(OneBindingRule { rule: acl.binding_rule(id).map(|it| BindingRule::clone(it)) })
        })
        .await
    }
}
