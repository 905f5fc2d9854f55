//! `drover events`

use std::time::Duration;

use anyhow::{Result, bail};
use drover_model::{Index, Time};
use drover_rpc::methods::event::FROM_NOW;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Api, Reply, Stream, Target};
use crate::table::date;
use crate::terminal;

/// A stream that misses several heartbeats has lost its server.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Command {
    /// Follow only this topic, or one key of it, as in Job:web. Repeatable
    #[arg(long = "topic", value_name = "TOPIC[:KEY]")]
    topics: Vec<String>,
    /// Start at this index, and not with what comes next. 1 gives all that the server has kept
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    index: Option<Index>,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub fn run(self) -> Result<()> {
        EventStream::open(&self.target.connect()?, &self.topics, self.index)?.print(self.json)
    }
}

pub struct EventStream {
    lines: Stream,
    /// Where another stream would take over, if that is known.
    resume_at: Option<Index>,
}

/// Events stay JSON, so that what only a later server knows is still shown.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Line {
    index: Index,
    more: bool,
    gap: Option<Gap>,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Gap {
    topic: String,
    from: Index,
    to: Index,
}

impl EventStream {
    pub fn of_members(api: &Api) -> Result<Self> {
        Self::open(api, &["Member".to_owned()], None)
    }

    fn open(api: &Api, topics: &[String], index: Option<Index>) -> Result<Self> {
        let request = api.at(&["event", "stream"]).with("index", index.unwrap_or(FROM_NOW));
        let request = topics.iter().fold(request, |request, topic| request.with("topic", topic));
        let lines = request.stream(Some(PATIENCE))?;
        Ok(Self { resume_at: lines.after.map(|after| after + 1).or(index), lines })
    }

    /// Goes on for as long as the server does.
    pub fn print(mut self, json: bool) -> Result<()> {
        let cause = loop {
            let mut reply = match self.lines.next() {
                Some(Ok(reply)) => reply,
                Some(Err(error)) => break format!("{error:#}"),
                None => break "the server ended the stream".to_owned(),
            };
            for event in take_events(&mut reply) {
                terminal::line(&if json { event.to_string() } else { describe(&event) })?;
            }
            let Line { index, more, gap, error } = reply.decode()?;
            if let Some(error) = error {
                break format!("the server ended the stream: {error}");
            }
            if let Some(Gap { topic, from, to }) = gap {
                let which = if topic == "*" { String::new() } else { format!("{topic} ") };
                terminal::warn(format_args!(
                    "Warning: this server no longer has the {which}events of indexes {from} to {to}"
                ));
            }
            if index > 0 {
                self.resume_at = Some(if more { index } else { index + 1 });
            }
        };
        match self.resume_at {
            Some(index) => {
                bail!("{cause}\nGo on from any server with: drover events -index {index}")
            }
            None => bail!("{cause}\nFollow another server with -address."),
        }
    }
}

fn take_events(reply: &mut Reply) -> Vec<Value> {
    let events = reply.json.get_mut("Events").and_then(Value::as_array_mut);
    events.map(std::mem::take).unwrap_or_default()
}

/// The index, the topic and the type, and then what it is about and how that stands.
fn describe(event: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (topic, kind) = (text(&event["Topic"]), text(&event["Type"]));
    let (key, payload) = (text(&event["Key"]), &event["Payload"]);
    let field = |name: &str| text(&payload[&topic][name]);
    let short: String = key.chars().take(8).collect();
    let details = match topic.as_str() {
        "Job" | "Variable" if payload["Deleted"] == true => vec![key, "deleted".to_owned()],
        "Job" => vec![key, field("Status")],
        "Evaluation" => vec![short, field("JobID"), field("TriggeredBy"), field("Status")],
        "Deployment" => vec![short, field("JobID"), field("Status")],
        "Allocation" => vec![short, field("Name"), field("DesiredStatus"), field("ClientStatus")],
        "Service" => vec![field("ServiceName"), field("JobID"), field("Address")],
        "Node" => vec![short, field("Name"), field("Status"), field("SchedulingEligibility")],
        "ACLRole" | "ACLToken" => vec![short, field("Name")],
        "Member" => {
            let time = Time::deserialize(&payload["Time"]).unwrap_or_default();
            vec![key, field("Status"), date(time.0).to_string()]
        }
        _ => vec![key],
    };
    let namespace = Some(text(&event["Namespace"])).filter(|it| !matches!(&**it, "" | "default"));
    let details: Vec<_> = details.into_iter().chain(namespace.map(|it| format!("@{it}"))).collect();
    format!("{}  {topic:10}  {kind:22}  {}", event["Index"], details.join("  "))
}
