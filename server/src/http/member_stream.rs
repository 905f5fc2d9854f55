//! Membership events as JSON lines, from this server's own tracker.

use std::convert::Infallible;
use std::time::Duration;

use actix_web::HttpResponse;
use bytes::Bytes;
use drover_actors::{Members, MembershipEvent, Subscription};
use drover_gossip::{Change, Member, Status};
use drover_model::{Access, Permission, Time, Timestamp};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;
use tokio::time::timeout;

use super::{Request, Response};
use crate::membership::describe;

/// An idle stream carries an empty line this often, so that either end notices the other's loss.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub async fn follow(request: Request) -> Response {
    let pass = request.authorize(Permission::Node(Access::Read)).await?;
    let revoked = pass.revoked(request.core.consensus.store().clone());
    let members = request.core.members.clone();
    let subscription = members.subscribe().await?;
    let first = current(&subscription);
    let rest = stream::unfold((members, subscription), async |(members, mut subscription)| {
        let lines = next(&members, &mut subscription).await?;
        Some((lines, (members, subscription)))
    });
    let lines =
        stream::iter([first]).chain(rest).map(|lines| Ok::<_, Infallible>(Bytes::from(lines)));
    Ok(HttpResponse::Ok().content_type("application/x-ndjson").streaming(lines.take_until(revoked)))
}

async fn next(members: &Members, subscription: &mut Subscription) -> Option<String> {
    Some(match timeout(KEEP_ALIVE, subscription.events.recv()).await {
        Err(_) => "\n".to_owned(),
        Ok(Ok((at, MembershipEvent::Member(event)))) => {
            line(event_of(event.change, at, Some(&event.member)))
        }
        Ok(Ok((at, MembershipEvent::Leader(leader)))) => {
            line(event_of("leader", at, leader.as_ref()))
        }
        Ok(Err(RecvError::Lagged(dropped))) => {
            // Starting afresh also skips the events that are still queued.
            let mut missed = event_of("missed", Timestamp::now(), None);
            missed["Missed"] = (dropped + subscription.events.len() as u64).into();
            *subscription = members.subscribe().await.ok()?;
            line(missed) + &current(subscription)
        }
        Ok(Err(RecvError::Closed)) => return None,
    })
}

/// Each member as the event that would have brought it to its status, and then the leader.
fn current(subscription: &Subscription) -> String {
    let now = Timestamp::now();
    let members = subscription.members.iter().map(|member| {
        let change = match member.status {
            Status::Alive | Status::Leaving => Change::Join,
            Status::Left => Change::Leave,
            Status::Failed => Change::Failed,
        };
        event_of(change, now, Some(member))
    });
    let leader = subscription.leader.iter().map(|leader| event_of("leader", now, Some(leader)));
    members.chain(leader).map(line).collect()
}

fn event_of(kind: impl ToString, at: Timestamp, member: Option<&Member>) -> Value {
    json!({ "Type": kind.to_string(), "Time": Time(at), "Member": member.map(describe) })
}

fn line(event: Value) -> String {
    format!("{event}\n")
}
