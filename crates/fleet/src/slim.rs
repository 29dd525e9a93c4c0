//! Keeping the SDK from parsing what no sweep reads.
//!
//! A node's network interfaces list an address for each pod. Building those would be a third of a sweep's
//! processor time, and EC2 has no way to leave them out.

use aws_sdk_ec2::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeDeserializationInterceptorContextMut},
    error::BoxError,
};
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use futures::{FutureExt, TryFutureExt};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use quick_xml::{Reader, events::Event};

const UNREAD: [&str; 2] = ["networkInterfaceSet", "blockDeviceMapping"];

/// Empties the unread elements of a `DescribeInstances` reply.
#[derive(Debug)]
pub(crate) struct Slim;

impl Intercept for Slim {
    fn name(&self) -> &'static str {
        "RollcallSlim"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let reply = context.response_mut();
        let slimmed = reply.take_body().collect().map_ok(|body| {
            let body = body.to_bytes();
            Frame::data(slim(&body).map_or(body, Bytes::from))
        });
        *reply.body_mut() = SdkBody::from_body_1_x(StreamBody::new(slimmed.into_stream()));
        Ok(())
    }
}

/// Only the contents of complete elements go, so a reply that was not whole is still not.
fn slim(body: &[u8]) -> Option<Vec<u8>> {
    let (mut xml, mut kept, mut rest) = (Reader::from_reader(body), Vec::new(), body);
    loop {
        match xml.read_event().ok()? {
            Event::Start(element) if UNREAD.contains(&element.name().as_ref()) => {
                let (before, inside) = rest.split_at(rest.len() - xml.get_ref().len());
                let contents = xml.read_to_end(element.name()).ok()?;
                kept.extend_from_slice(before);
                rest = inside.get((contents.end - contents.start).try_into().ok()?..)?;
            }
            Event::Eof => {
                kept.extend_from_slice(rest);
                return Some(kept);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use rollcall_core::sweep::whole;

    use super::*;

    const INTERFACES: &str = "<item><privateIpAddress>10.0.0.2</privateIpAddress></item>";

    fn reply() -> String {
        let instance = format!(
            "<item><instanceId>i-0123abcd</instanceId><networkInterfaceSet>{INTERFACES}</networkInterfaceSet>\
             <blockDeviceMapping/><tagSet><item><key>é&lt;networkInterfaceSet&gt;</key></item></tagSet></item>"
        );
        format!(
            "<R><reservationSet><item><instancesSet>{instance}{instance}</instancesSet></item></reservationSet></R>"
        )
    }

    #[test]
    fn nothing_goes_but_the_contents_of_the_unread_elements() {
        for start in ["", "<?xml version=\"1.0\"?>\n", "\u{feff}"] {
            let reply = format!("{start}{}", reply());
            assert_eq!(String::from_utf8(slim(reply.as_bytes()).unwrap()).unwrap(), reply.replace(INTERFACES, ""));
        }
    }

    #[test]
    fn no_cut_reply_is_made_whole() {
        let reply = reply().into_bytes();
        for length in 0..=reply.len() {
            let body = slim(&reply[..length]).unwrap_or_else(|| reply[..length].to_vec());
            assert_eq!(whole::check("DescribeInstances", &body).is_ok(), length == reply.len(), "{length}");
        }
    }
}
