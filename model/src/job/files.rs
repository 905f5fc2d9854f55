//! What a client writes into a task's directory: templates, artifacts and payloads.

use std::collections::BTreeMap;

use super::ChangeMode;
use crate::schema::Preset::{Seconds, Word};
use crate::schema::blocks;
use crate::{MaybeKeyword, Span};

blocks! {
    pub struct TaskTemplate {
        change_mode: MaybeKeyword<ChangeMode> as "ChangeMode", hcl("change_mode"), prefilled,
            or(Word("restart"));
        change_script: Option<ChangeScript> as "ChangeScript", hcl("change_script");
        change_signal: String as "ChangeSignal", hcl("change_signal"), null;
        dest_path: String as "DestPath", hcl("destination"), null, diff_key;
        data: String as "EmbeddedTmpl", hcl("data"), null;
        /// Whether the result is read as environment variables.
        is_env: bool as "Envvars", hcl("env"), null;
        err_missing_key: bool as "ErrMissingKey", hcl("error_on_missing_key"), prefilled;
        gid: Option<i64> as "Gid", hcl("gid");
        left_delim: String as "LeftDelim", hcl("left_delimiter"), null, or(Word("{{"));
        once: bool as "Once", hcl("once"), null;
        perms: Option<String> as "Perms", hcl("perms"), prefilled, or(Word("0644"));
        right_delim: String as "RightDelim", hcl("right_delimiter"), null, or(Word("}}"));
        source_path: String as "SourcePath", hcl("source"), null;
        splay: Option<Span> as "Splay", hcl("splay"), prefilled, or(Seconds(5));
        uid: Option<i64> as "Uid", hcl("uid");
        vault_grace: Span as "VaultGrace", hcl("vault_grace"), null;
        wait: Option<TemplateWait> as "Wait", hcl("wait");
    }

    pub struct ChangeScript {
        args: Vec<String> as "Args", hcl("args"), prefilled;
        command: String as "Command", hcl("command"), null;
        fail_on_error: bool as "FailOnError", hcl("fail_on_error"), prefilled;
        timeout: Option<Span> as "Timeout", hcl("timeout"), prefilled, or(Seconds(5));
    } input {
        bool as "RunOnFirstRender", hcl("run_on_first_render"), omitted;
    }

    pub struct TemplateWait {
        max: Option<Span> as "Max", hcl("max");
        min: Option<Span> as "Min", hcl("min");
    }

    pub struct TaskArtifact {
        chown: bool as "Chown", hcl("chown");
        headers: BTreeMap<String, String> as "GetterHeaders", hcl("headers");
        insecure: bool as "GetterInsecure", hcl("insecure"), null;
        mode: String as "GetterMode", hcl("mode"), null, or(Word("any"));
        options: BTreeMap<String, String> as "GetterOptions", hcl("options");
        source: String as "GetterSource", hcl("source"), null;
        destination: Option<String> as "RelativeDest", hcl("destination"), diff_key;
    }

    pub struct DispatchPayload {
        file: String as "File", hcl("file");
    }
}

impl TaskTemplate {
    pub fn runs_script_on_first_render(&self) -> bool {
        let setting = self.change_script.as_ref().and_then(|it| it.extra.get("RunOnFirstRender"));
        setting.is_some_and(|setting| *setting == true)
    }
}
