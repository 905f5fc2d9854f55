//! MessagePack, the methods' messages, and the connections that carry them.

use std::io::{BufReader, Cursor};
use std::sync::Arc;

use drover_msgpack::{Dialect, decode};
use drover_rpc::methods::*;
use drover_rpc::{Body, Budget, Call, Error, Limits, Method, Protocol, Service, StreamCall};
use serde_json::{Value, json};

use crate::seeds;

/// Any value, scanned and not, in each dialect.
pub fn value(bytes: &[u8]) {
    let exact = drover_msgpack::decode_exact::<Value>(bytes);
    _ = [Dialect::Go, Dialect::GoAsJson].map(|dialect| decode::<Value>(bytes, dialect));

    let [whole, piecemeal] = [bytes.len().max(1), 7]
        .map(|piece| Body::read(&mut BufReader::with_capacity(piece, bytes), Limits::REQUEST).ok());
    assert_eq!(whole, piecemeal, "how the bytes are split changes the value");
    if let Some(body) = whole {
        assert_eq!(body.decode_exact::<Value>().ok(), exact.ok(), "the scanner ends it elsewhere");
        _ = body.clone().merged(&body).to_json();
    }
}

pub fn value_seeds() -> Vec<Vec<u8>> {
    let scalars = json!([0, -1, 200, -200, 70_000, -70_000, u64::MAX, i64::MIN, 0.5, true, null]);
    [seeds::files(&["rpc/testdata"], ".msgpack"), vec![encode(&scalars)]].concat()
}

type Check = fn(&Body) -> Result<Body, Error>;

/// What is decoded has to survive being forwarded to the leader.
fn request<M: Method>(body: &Body) -> Result<Body, Error> {
    let (options, args) = M::decode(body)?;
    let forwarded = args.encode(&options);
    M::decode(&forwarded).expect("a request that can be forwarded");
    Ok(forwarded)
}

const fn entry<M: Method>() -> (&'static str, Check) {
    (M::NAME, request::<M>)
}

/// Between them they have every type with a decoder of its own. A reply is what a worker reads.
const METHODS: [(&str, Check); 12] = [
    entry::<node::Register>(),
    entry::<node::UpdateStatus>(),
    entry::<node::UpdateAlloc>(),
    entry::<node::UpdateDrain>(),
    entry::<node::EmitEvents>(),
    entry::<node::GetClientAllocs>(),
    entry::<service::Upsert>(),
    entry::<job::Register>(),
    entry::<job::Dispatch>(),
    entry::<variable::Apply>(),
    entry::<acl::UpsertTokens>(),
    ("Alloc.GetAllocs", |body| Ok(Body::encode(&body.decode::<alloc::AllocViews>()?))),
];

/// A byte that picks the method, and then its message.
pub fn method(bytes: &[u8]) {
    let Some((pick, mut message)) = bytes.split_first() else { return };
    if let Ok(body) = Body::read(&mut message, Limits::REQUEST) {
        _ = METHODS[usize::from(*pick) % METHODS.len()].1(&body);
    }
}

fn encode(value: &Value) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("plain data")
}

/// The recordings of a method, or something written for it.
fn messages(method: &str) -> Vec<Vec<u8>> {
    let written = match method {
        "Job.Register" => {
            let jobs = crate::languages::recorded_jobs(1);
            jobs.into_iter().map(|job| json!({"Job": job})).collect()
        }
        "Job.Dispatch" => vec![json!({"JobID": "a", "Payload": "eA==", "Meta": {"a": "b"}})],
        "Variables.Apply" => {
            let lock = json!({"TTL": 1, "LockDelay": 1});
            vec![json!({"Op": "set", "Var": {"Path": "a", "Items": {"a": "b"}, "Lock": lock}})]
        }
        "ACL.UpsertTokens" => {
            vec![json!({"Tokens": [{"Type": "client", "Policies": ["a"], "ExpirationTTL": 1}]})]
        }
        _ => return seeds::files(&["rpc/testdata"], &format!("-{method}.")),
    };
    Vec::from_iter(written.iter().map(encode))
}

pub fn method_seeds() -> Vec<Vec<u8>> {
    let picked = |(pick, (name, _)): (u8, (&str, Check))| {
        messages(name).into_iter().map(move |message| [vec![pick], message].concat())
    };
    (0..).zip(METHODS).flat_map(picked).collect()
}

struct Decoder(Budget);

impl Service for Decoder {
    async fn call(&self, call: Call) -> Result<Body, Error> {
        let method = METHODS.iter().find(|(name, _)| *name == call.method);
        method.ok_or_else(|| Error::unknown_method(&call.method))?.1(&call.request)
    }

    fn streams(&self, method: &str) -> bool {
        method == "Stream"
    }

    async fn stream(&self, mut call: StreamCall) {
        while let Ok(Some(frame)) = call.wire.read(Limits::REQUEST).await {
            _ = drover_rpc::StreamFrame::decode(&frame);
        }
    }

    fn budget(&self) -> &Budget {
        &self.0
    }
}

/// All that a caller sends on one connection to the RPC port, until it hangs up.
pub fn connection(bytes: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.expect("a runtime").block_on(async {
        let mut connection = tokio::io::join(Cursor::new(bytes.to_vec()), tokio::io::sink());
        let Ok(protocol) = Protocol::read(&mut connection).await else { return };
        if protocol == Protocol::Peer {
            _ = drover_rpc::peer::accept(Box::new(connection), async |_| Ok(())).await;
            return;
        }
        let service = Arc::new(Decoder(Budget::NONE.share(256 << 10)));
        _ = drover_rpc::serve(protocol, Box::new(connection), service).await;
        // The streams of yamux are tasks of their own.
        for _ in 0..4 {
            tokio::task::yield_now().await;
        }
    });
}

pub fn connection_seeds() -> Vec<Vec<u8>> {
    let opening = |protocol: Protocol, values: &[Value]| {
        Vec::from_iter([protocol as u8].into_iter().chain(values.iter().flat_map(encode)))
    };
    let id = "00000000-0000-4000-8000-000000000001";
    let hello = json!({"version": 1, "purpose": "Raft", "region": "a", "from": id, "to": id});
    let (header, frame) =
        (json!({"Seq": 1, "ServiceMethod": "Node.UpdateStatus"}), json!({"Payload": "a"}));
    let call = [header, json!({"NodeID": id, "Status": "ready"})];
    let bare = [
        opening(Protocol::Calls, &[call.clone(), call].concat()),
        opening(Protocol::Streaming, &[json!({"Method": "Stream"}), json!({}), frame]),
        opening(Protocol::Peer, &[hello]),
    ];
    // A frame of data that opens stream 1, and a ping.
    let in_yamux = bare.clone().map(|stream| {
        let (length, ping) = (stream.len() as u32, b"\0\x02\0\x01\0\0\0\0\0\0\0\x07");
        [&b"\x06\0\0\0\x01\0\0\0\x01"[..], &length.to_be_bytes(), &stream, ping].concat()
    });
    [bare, in_yamux].concat()
}
