//! What an agent hears on its DNS port.

use std::pin::Pin;

use drover_dns::{Instance, Lookup, Registry, Resolver, Transport};
use drover_rpc::Error;

/// Each service has its own name as an address too, so that addresses are fuzzed as well.
struct Echo;

impl Registry for Echo {
    fn find<'a>(
        &'a self,
        lookup: &'a Lookup,
    ) -> Pin<Box<dyn Future<Output = Result<Vec<Instance>, Error>> + Send + 'a>> {
        let others = (0..lookup.service.len() / 2).map(|n| format!("10.0.0.{n}"));
        let addresses = others.chain([lookup.service.to_string()]);
        let instances = addresses.map(|address| Instance { address, port: 80 }).collect();
        Box::pin(async { Ok(instances) })
    }
}

pub fn query(packet: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let (runtime, resolver) = (runtime.expect("a runtime"), Resolver::new("drover", Echo));
    let resolver = resolver.expect("a valid domain");
    for (transport, limit) in [
        (Transport::Tcp, u16::MAX.into()),
        (Transport::Udp([10, 0, 0, 1].into()), 1232),
        (Transport::Udp([192, 0, 2, 1].into()), packet.len()),
    ] {
        let Some(reply) = runtime.block_on(resolver.answer(packet, transport)) else { continue };
        assert!(reply.len() <= limit, "{} bytes over {transport:?}", reply.len());
        assert_eq!(reply[..2], packet[..2], "the reply has the query's ID");
        assert_eq!(runtime.block_on(resolver.answer(&reply, transport)), None);
    }
}

/// Questions of each type, without EDNS and with it.
pub fn seeds() -> Vec<Vec<u8>> {
    const OPT: &[u8] = b"\0\0\x29\x04\xd0\0\0\0\0\0\0";
    let questions: [&[u8]; 4] = [
        b"\x01w\x07service\x06drover\0\0\x01\0\x01",
        b"\x04_web\x04_tcp\x07service\x04team\x06drover\0\0\x21\0\x01",
        b"\x080a000001\x04addr\x06drover\0\0\x1c\0\x01",
        b"\x06drover\0\0\x06\0\x01",
    ];
    let packet = |question, more: &[u8]| {
        let header = [0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, u8::from(!more.is_empty())];
        [&header[..], question, more].concat()
    };
    questions.into_iter().flat_map(|it| [packet(it, &[]), packet(it, OPT)]).collect()
}
