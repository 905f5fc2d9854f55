//! Messages recorded from stock agents, and sessions over an in-memory connection.

use std::sync::Arc;

use drover_model::{ClientStatus, Span};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::method::Header;
use crate::methods::{alloc, node, service, status};
use crate::*;

fn recording(name: &str) -> Body {
    let path = format!("{}/testdata/{name}.msgpack", env!("CARGO_MANIFEST_DIR"));
    Body(std::fs::read(path).unwrap().into())
}

fn request<M: Method>(name: &str) -> M {
    let (options, args) = M::decode(&recording(&format!("{name}.request"))).unwrap();
    assert_eq!(&*options.region, "global");
    args
}

#[test]
fn recorded_registrations_decode() {
    for name in ["1.11.3-Node.Register.first", "1.7.7-Node.Register", "1.3.14-Node.Register"] {
        let mut node = request::<node::Register>(name).node.unwrap();
        node.admit().unwrap();
        assert!(name.starts_with(&node.attributes["nomad.version"]));
        assert_eq!(node.capacity().cpu_mhz, 4000, "{name}");
        assert!(node.drivers["raw_exec"].update_time.get().is_some());
    }
}

#[test]
fn recorded_client_calls_decode() {
    for name in
        ["1.11.3-Node.UpdateAlloc.failed", "1.7.7-Node.UpdateAlloc", "1.3.14-Node.UpdateAlloc"]
    {
        let reports = request::<node::UpdateAlloc>(name).alloc;
        assert!(reports[0].task_states.values().all(|task| task.events[0].kind == "Received"));
        let failed = reports.iter().any(|report| report.client_status == ClientStatus::Failed);
        assert_eq!(failed, name.ends_with("failed"));
    }
    assert_eq!(request::<node::UpdateStatus>("1.11.3-Node.UpdateStatus").status, "ready");
    assert!(!request::<node::GetClientAllocs>("1.11.3-Node.GetClientAllocs").secret.is_unset());
    let drain = request::<node::UpdateDrain>("1.11.3-Node.UpdateDrain").drain_strategy.unwrap();
    assert_eq!(drain.force_deadline.0 - drain.started_at.0, Span::secs(20));
    let events = request::<node::EmitEvents>("1.11.3-Node.EmitEvents").node_events;
    assert_eq!(events.values().next().unwrap()[0].details["driver"], "qemu");
    assert_eq!(
        request::<service::Upsert>("1.11.3-ServiceRegistration.Upsert").services[0].tags,
        ["v1", "é"]
    );
}

/// Go reads an absent field as its zero value.
fn without_zeros(value: Value) -> Value {
    let zeros = [json!(""), json!(0), json!(false), json!([]), json!({})];
    match value {
        Value::Array(items) => items.into_iter().map(without_zeros).collect(),
        Value::Object(fields) => (fields.into_iter())
            .filter(|(_, field)| !zeros.contains(field))
            .map(|(name, field)| (name, without_zeros(field)))
            .collect(),
        other => other,
    }
}

#[test]
fn a_task_goes_out_as_it_came_in() {
    let recorded = recording("1.11.3-Alloc.GetAllocs.response");
    let views: alloc::AllocViews = recorded.decode().unwrap();
    let task = |body: &Body| {
        body.to_json().unwrap()["Allocs"][0]["Job"]["TaskGroups"][0]["Tasks"][1].take()
    };
    let before = without_zeros(task(&recorded));
    for field in ["Templates", "Identities", "Actions", "Config", "Resources"] {
        assert!(!before[field].is_null(), "{field}");
    }
    assert_eq!(without_zeros(task(&Body::encode(&views))), before);
}

#[test]
fn times_and_broken_text_become_json() {
    let stat = recording("1.11.3-FileSystem.Stat.response").to_json().unwrap();
    assert_eq!(stat["Info"]["ModTime"], "2026-12-25T05:36:21.015320955Z");
    let broken = Body(b"\x81\xa1a\xa2x\xff"[..].into());
    assert_eq!(broken.to_json().unwrap(), json!({"a": "x\u{fffd}"}));
}

#[test]
fn a_bad_field_is_named() {
    let error = alloc::GetAlloc::decode(&Body::encode(&json!({"AllocID": "abc"}))).err().unwrap();
    assert_eq!(error.message, "AllocID: invalid allocation ID: it must be a UUID of 36 characters");
}

/// Stands for a server whose state is at index 100.
struct Behind;

impl Service for Behind {
    async fn call(&self, call: Call) -> Result<Body, Error> {
        match call.method.as_str() {
            alloc::GetAllocs::NAME => Ok(Answer::at(100, alloc::AllocViews::default()).encode()),
            status::Leader::NAME => {
                call.session.unwrap().relay("Echo", &Body::encode("back")).await
            }
            "Echo" => Ok(call.request),
            other => Err(Error::unknown_method(other)),
        }
    }

    fn streams(&self, method: &str) -> bool {
        ["Bytes", "Idle"].contains(&method)
    }

    async fn stream(&self, mut call: StreamCall) {
        if call.method == "Idle" {
            call.wire.hung_up().await;
        } else {
            let _ = call.wire.write(&StreamFrame::encode(Ok(vec![0xff; 600_000]))).await;
        }
        call.wire.close().await;
    }
}

fn connect(protocol: Protocol) -> Connection {
    let (ours, theirs) = tokio::io::duplex(4096);
    tokio::spawn(serve(protocol, Box::new(theirs), Arc::new(Behind)));
    Box::new(ours)
}

fn session() -> Session {
    Session::dialled(connect(Protocol::Multiplexed), Arc::new(Behind))
}

#[tokio::test]
async fn a_read_older_than_asked_is_an_error() {
    let session = session();
    let read = async |min_query_index| {
        let options = Options { min_query_index, ..Options::default() };
        session.call(&options, &alloc::GetAllocs::default()).await.map(|answer| answer.meta.index)
    };
    assert_eq!(read(100).await, Ok(100));
    assert_eq!(read(123).await.unwrap_err().kind, ErrorKind::Unavailable);
}

#[tokio::test]
async fn either_side_calls_and_streams_on_one_connection() {
    let session = session();
    assert_eq!(session.call(&Options::default(), &status::Leader {}).await.unwrap().value, "back");
    let nothing = Body::encode(&Empty {});
    assert_eq!(session.relay("No.Such", &nothing).await, Err(Error::unknown_method("No.Such")));

    let mut wire = session.stream("Bytes", &nothing).await.unwrap();
    let frame = wire.expect(Limits::REQUEST).await.unwrap();
    assert!(StreamFrame::decode(&frame).unwrap() == vec![0xff; 600_000]);
    assert_eq!(wire.read(Limits::REQUEST).await.unwrap(), None);
    assert_eq!(session.stream("Nope", &nothing).await.err().unwrap().kind, ErrorKind::Unsupported);
}

#[tokio::test]
async fn an_oversized_request_is_told_why() {
    let mut connection = connect(Protocol::Calls);
    connection.write_all(&Body::encode(&Header::default()).0).await.unwrap();
    connection.write_all(&[0xdb, 0x80, 0, 0, 0]).await.unwrap();
    let header: Header =
        Wire::new(connection).expect(Limits::HEADER).await.unwrap().decode().unwrap();
    assert!(header.error.contains("longer than the limit"), "{}", header.error);
}

#[tokio::test]
async fn a_stream_that_nobody_reads_holds_up_no_other() {
    let session = session();
    let nothing = Body::encode(&Empty {});
    let _unread = session.stream("Bytes", &nothing).await.unwrap();
    let large = Body::encode(&"x".repeat(4 << 20));
    assert!(session.relay("Echo", &large).await.unwrap() == large);
}

#[tokio::test]
async fn more_calls_than_yamux_allows_by_default_can_be_open_at_once() {
    let session = session();
    let mut open = Vec::new();
    for _ in 0..600 {
        open.push(session.stream("Idle", &Body::encode(&Empty {})).await.unwrap());
    }
    assert_eq!(session.call(&Options::default(), &status::Leader {}).await.unwrap().value, "back");
}
