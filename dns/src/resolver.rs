//! From the bytes of a query to those of its reply.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use hickory_proto::op::{
    Edns, Header, Message, MessageType, Metadata, OpCode, Query, ResponseCode,
};
use hickory_proto::rr::{DNSClass, RData, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinEncodable, BinEncoder};
use rand::seq::SliceRandom;

use crate::cache::Cache;
use crate::transport::MAX_DATAGRAM;
use crate::upstream::Upstream;
use crate::zone::{Subject, Zone, address_record};
use crate::{Registry, Transport};

/// All who ask one resolver have the rights of its registry, and share what it remembers.
pub struct Resolver {
    zone: Zone,
    cache: Cache,
    upstream: Option<Upstream>,
}

impl Resolver {
    /// It refuses names outside `domain`.
    pub fn new(domain: &str, registry: impl Registry) -> io::Result<Self> {
        let zone = Zone::new(domain).map_err(io::Error::other)?;
        Ok(Self { zone, cache: Cache::new(Arc::new(registry)), upstream: None })
    }

    /// Passes other names on to these servers. Only those who could ask them directly may be able
    /// to reach such a resolver.
    pub fn forwarding_to(self, servers: impl IntoIterator<Item = SocketAddr>) -> Self {
        Self { upstream: Some(Upstream::new(servers)), ..self }
    }

    /// `None` if the packet deserves no reply.
    pub async fn answer(&self, packet: &[u8], transport: Transport) -> Option<Vec<u8>> {
        // Two servers that answered replies could be set talking for ever.
        let header = Header::from_bytes(packet).ok()?;
        (header.message_type == MessageType::Query).then_some(())?;
        let mut reply = Message::response(header.id, header.op_code);
        reply.metadata = Metadata::response_from_request(&header);
        reply.metadata.recursion_available = self.upstream.is_some();

        let query = (header.counts.queries == 1).then(|| Message::from_vec(packet).ok()).flatten();
        let limit = transport.reply_limit(query.as_ref(), packet.len());
        let Some((query, question)) = query.as_ref().and_then(|it| Some((it, it.queries.first()?)))
        else {
            reply.metadata.response_code = ResponseCode::FormErr;
            return encode(reply, limit);
        };
        reply.queries.push(question.clone());
        reply.edns = query.edns.as_ref().map(own_edns);
        let code = match (self.zone.subject(&question.name), &self.upstream) {
            (None, Some(upstream)) => match upstream.ask(packet, query, transport).await {
                Some(answer) => return Some(answer),
                None => ResponseCode::ServFail,
            },
            _ if query.version() > 0 => ResponseCode::BADVERS,
            _ if query.op_code != OpCode::Query => ResponseCode::NotImp,
            (Some(subject), _) if is_served(question) => {
                self.fill_in(subject, question, transport, &mut reply).await
            }
            _ => ResponseCode::Refused,
        };
        reply.metadata.response_code = code;
        encode(reply, limit)
    }

    async fn fill_in(
        &self,
        subject: Subject,
        question: &Query,
        transport: Transport,
        reply: &mut Message,
    ) -> ResponseCode {
        let mut code = ResponseCode::NoError;
        match subject {
            Subject::Apex if question.query_type == RecordType::SOA => {
                reply.answers.push(self.zone.soa());
            }
            Subject::Apex | Subject::Branch => {}
            Subject::Address(ip) => reply.answers.extend(address_record(question, ip)),
            Subject::Nothing => code = ResponseCode::NXDomain,
            Subject::Service(lookup) => match self.cache.get(&lookup).await {
                None => return ResponseCode::ServFail,
                Some(instances) if instances.is_empty() => code = ResponseCode::NXDomain,
                Some(mut instances) => {
                    instances.shuffle(&mut rand::rng());
                    self.zone.describe(question, &instances, reply);
                    code = self.follow_alias(question, transport, reply).await;
                }
            },
        }
        reply.metadata.authoritative = true;
        if reply.answers.is_empty() {
            reply.authorities.push(self.zone.soa());
        }
        code
    }

    /// A C library follows no alias itself, so a resolver that forwards has to.
    async fn follow_alias(
        &self,
        question: &Query,
        transport: Transport,
        reply: &mut Message,
    ) -> ResponseCode {
        let (host, upstream) = match (reply.answers.first().map(|it| &it.data), &self.upstream) {
            (Some(RData::CNAME(host)), Some(upstream)) if self.zone.subject(host).is_none() => {
                (host.0.clone(), upstream)
            }
            _ => return ResponseCode::NoError,
        };
        let question = Query::query(host, question.query_type);
        let Some(found) = upstream.resolve(question, transport).await else {
            return ResponseCode::ServFail;
        };
        reply.metadata.truncation = found.truncation;
        reply.answers.extend(found.answers);
        found.metadata.response_code
    }
}

fn is_served(question: &Query) -> bool {
    matches!(question.query_class, DNSClass::IN | DNSClass::ANY)
        && !matches!(question.query_type, RecordType::AXFR | RecordType::IXFR)
}

fn own_edns(asked: &Edns) -> Edns {
    let mut own = Edns::new();
    own.set_max_payload(MAX_DATAGRAM).set_dnssec_ok(asked.flags().dnssec_ok);
    own
}

/// Only lost answers mark a reply as truncated (RFC 2181). It keeps those that fit, since musl
/// before 1.2.4 does not ask again over TCP.
fn encode(mut reply: Message, limit: u16) -> Option<Vec<u8>> {
    let emit = |reply: &Message| {
        let mut bytes = Vec::new();
        let mut encoder = BinEncoder::new(&mut bytes);
        encoder.set_max_size(limit);
        reply.emit(&mut encoder).ok().map(|()| bytes)
    };
    let is_whole = |bytes: &Vec<u8>| Header::from_bytes(bytes).is_ok_and(|it| !it.truncation);
    emit(&reply).filter(is_whole).or_else(|| {
        reply.additionals.clear();
        reply.authorities.clear();
        emit(&reply)
    })
}
