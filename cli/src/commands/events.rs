//! `drover events`

mod position;

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use drover_model::{Index, Time, Timestamp};
use drover_rpc::methods::event::FROM_NOW;
use serde::Deserialize;
use serde_json::Value;

pub use self::position::Position;
use crate::api::{Api, Reply, Stream, Target, is_transient};
use crate::table::date_if_set;
use crate::{moment, terminal};

/// A stream that misses several heartbeats has lost its server.
const PATIENCE: Duration = Duration::from_secs(60);
/// How often in a row the servers are tried for a new stream. A stream that lasts resets the count.
const MAX_REOPENINGS: u32 = 30;
const LASTING: Duration = Duration::from_secs(10);
const REOPEN_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Command {
    /// Follow only this topic, or one key of it, as in Job:web. Repeatable
    #[arg(long = "topic", value_name = "TOPIC[:KEY]")]
    topics: Vec<String>,
    /// Start at this index, and not with what comes next. 1 gives all that the server has kept
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    index: Option<Index>,
    #[command(flatten)]
    period: Period,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args, Clone, Copy, Default)]
struct Period {
    /// Start at this time, such as 2027-01-02T15:04:05Z, or this long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// End at this time, or this long ago. Alone, it starts with all that the server has kept
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    until: Option<Timestamp>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        EventStream::open(&self.target.connect()?, &self.topics, self.index, self.period)?
            .print(self.json)
    }
}

pub struct EventStream {
    api: Api,
    /// All of the request but its index.
    query: Vec<(&'static str, String)>,
    lines: Stream,
    position: Position,
    /// How many servers in a row have lacked the next events.
    gaps: usize,
}

/// Events stay JSON, so that what only a later server knows is still shown.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Line {
    index: Index,
    more: bool,
    end: bool,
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
        Self::open(api, &["Member".to_owned()], None, Period::default())
    }

    fn open(api: &Api, topics: &[String], index: Option<Index>, period: Period) -> Result<Self> {
        let times = [("since", period.since), ("until", period.until)].into_iter();
        let mut query =
            Vec::from_iter(times.filter_map(|(name, at)| Some((name, at?.to_string()))));
        // With no index, the server finds the start by the times.
        let start = index.unwrap_or(if query.is_empty() { FROM_NOW } else { 0 });
        query.extend(topics.iter().map(|topic| ("topic", topic.clone())));
        let lines = subscribe(api, &query, start)?;
        let position = Position::new((start != FROM_NOW).then_some(start), lines.after);
        Ok(Self { api: api.clone(), query, lines, position, gaps: 0 })
    }

    /// Goes on for as long as one of the servers does.
    pub fn print(mut self, json: bool) -> Result<()> {
        let mut reopenings = 0;
        loop {
            let opened = Instant::now();
            let Some(cause) = self.print_until_lost(json)? else { return Ok(()) };
            let Some(index) = self.position.resume_at() else {
                bail!("{cause}\nFollow another server with -address.");
            };
            let advice = format!("Go on from any server with: drover events -index {index}");
            if opened.elapsed() > LASTING {
                reopenings = 0;
            }
            if self.api.agent_count() == 1 || reopenings == MAX_REOPENINGS {
                bail!("{cause}\n{advice}");
            }
            terminal::warnings(&format!("{}: {cause}; trying another server", self.api.address()));
            self.api.pass_over_agent();
            self.lines = loop {
                reopenings += 1;
                match subscribe(&self.api, &self.query, index) {
                    Ok(lines) => break lines,
                    Err(error) if is_transient(&error) && reopenings < MAX_REOPENINGS => {
                        thread::sleep(REOPEN_PAUSE);
                    }
                    Err(error) => bail!("{error:#}\n{advice}"),
                }
            };
            self.position.resume();
        }
    }

    /// Returns why this server's stream is of no more use, or `None` if it has reached `-until`.
    fn print_until_lost(&mut self, json: bool) -> Result<Option<String>> {
        loop {
            let mut reply = match self.lines.next() {
                Some(Ok(reply)) => reply,
                Some(Err(error)) => return Ok(Some(format!("{error:#}"))),
                None => return Ok(Some("the server ended the stream".to_owned())),
            };
            let events = take_events(&mut reply);
            let Line { index, more, end, gap, error } = reply.decode()?;
            if end {
                return Ok(None);
            }
            if let Some(error) = error {
                return Ok(Some(format!("the server ended the stream: {error}")));
            }
            if let Some(Gap { topic, from, to }) = gap {
                let which = if topic == "*" { String::new() } else { format!("{topic} ") };
                let lack = format!(
                    "this server no longer has the {which}events of indexes {from} to {to}"
                );
                if topic == "*" && self.gaps + 1 < self.api.agent_count() {
                    self.gaps += 1;
                    self.position.advance(from.saturating_sub(1), false);
                    return Ok(Some(lack));
                }
                terminal::warnings(&lack);
            }
            for event in events.iter().filter(|event| self.position.is_new(index, event)) {
                terminal::line(&if json { event.to_string() } else { describe(event) })?;
            }
            if index > 0 {
                self.gaps = 0;
                self.position.advance(index, more);
            }
        }
    }
}

fn subscribe(api: &Api, query: &[(&str, String)], index: Index) -> Result<Stream> {
    let request = api.at(&["event", "stream"]).with("index", index);
    query
        .iter()
        .fold(request, |request, (key, value)| request.with(key, value))
        .stream(Some(PATIENCE))
}

fn take_events(reply: &mut Reply) -> Vec<Value> {
    let events = reply.json.get_mut("Events").and_then(Value::as_array_mut);
    events.map(std::mem::take).unwrap_or_default()
}

/// The index, the time, the topic and the type, and then what it is about and how that stands.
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
        "Member" => vec![key, field("Status")],
        _ => vec![key],
    };
    let namespace = Some(text(&event["Namespace"])).filter(|it| !matches!(&**it, "" | "default"));
    let details: Vec<_> = details.into_iter().chain(namespace.map(|it| format!("@{it}"))).collect();
    let time = date_if_set(Time::deserialize(&event["Time"]).unwrap_or_default());
    format!("{}  {time:20}  {topic:10}  {kind:22}  {}", event["Index"], details.join("  "))
}
