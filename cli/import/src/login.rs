//! Auth methods and binding rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::{AuthMethod, BindingRule};
use drover_storage::{AclRow, Row};

use crate::{Import, Subject};

impl Import<'_> {
    pub(crate) fn add_login(&mut self, methods: Vec<AuthMethod>, rules: Vec<BindingRule>) {
        let in_nomad = BTreeSet::from_iter(methods.iter().map(|method| method.name.clone()));
        for mut method in methods {
            method.complete(None);
            match drover_login::check_method(&method) {
                Ok(()) => self.state.load(Row::Acl(AclRow::AuthMethod(Arc::new(method)))),
                Err(why) => self.report.lose(
                    Subject::AuthMethods,
                    format_args!("Auth method {:?}, with its binding rules: {why}", &*method.name),
                ),
            }
        }
        for rule in rules {
            let (id, method) = (rule.id, &*rule.auth_method);
            if !in_nomad.contains(method) {
                // Nomad keeps it, and would hand it to the next method of that name.
                let why = format_args!("its auth method {method:?} has been deleted");
                self.report.note(format_args!("Binding rule {id} is left out: {why}"));
            } else if let Err(why) = drover_login::check_rule(&rule) {
                self.report.lose(Subject::AuthMethods, format_args!("Binding rule {id}: {why}"));
            } else if self.state.acl().auth_method(method).is_some() {
                self.state.load(Row::Acl(AclRow::BindingRule(Arc::new(rule))));
            }
        }
    }
}
