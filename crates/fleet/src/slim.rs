//! Keeping the SDK from parsing what no sweep reads.
//!
//! A node's network interfaces list an address for each pod, and EC2 has no way to leave them out. A page of
//! the largest nodes is over 100 MB of them, so they are dropped as they arrive.

use aws_sdk_ec2::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeDeserializationInterceptorContextMut},
    error::BoxError,
};
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use http_body_util::BodyExt;

/// An element's opening and closing tags, as EC2 writes them. Text cannot hold either, since `<` is escaped there.
type Tags = (&'static [u8], &'static [u8]);

const UNREAD: [Tags; 2] =
    [(b"<networkInterfaceSet>", b"</networkInterfaceSet>"), (b"<blockDeviceMapping>", b"</blockDeviceMapping>")];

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
        let (reply, mut sieve) = (context.response_mut(), Sieve::default());
        let slimmed = reply.take_body().map_frame(move |frame| frame.map_data(|chunk| Bytes::from(sieve.pass(&chunk))));
        *reply.body_mut() = SdkBody::from_body_1_x(slimmed);
        Ok(())
    }
}

/// It works on bytes because the SDK hands over chunks, and an XML parser wants to pull them.
#[derive(Default)]
struct Sieve {
    /// The unread element that is open.
    inside: Option<Tags>,
    /// What has come since the last `>`, which may be in an earlier chunk.
    pending: Vec<u8>,
}

impl Sieve {
    /// What to keep of the next chunk. An element that is not closed stays so, and so a cut reply is never made whole.
    fn pass(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut kept = Vec::new();
        for piece in chunk.split_inclusive(|&byte| byte == b'>') {
            self.pending.extend_from_slice(piece);
            match self.inside {
                None => {
                    kept.extend_from_slice(piece);
                    self.inside = UNREAD.into_iter().find(|(opening, _)| self.pending.ends_with(opening));
                }
                Some((_, closing)) if self.pending.ends_with(closing) => {
                    kept.extend_from_slice(closing);
                    self.inside = None;
                }
                // The last one was never closed, and the next instance's must not close it.
                Some((opening, _)) if self.pending.ends_with(opening) => kept.extend_from_slice(opening),
                Some(_) => {}
            }
            if piece.ends_with(b">") {
                self.pending.clear();
            }
        }
        kept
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

    fn slim(reply: &[u8], chunk_size: usize) -> Vec<u8> {
        let mut sieve = Sieve::default();
        reply.chunks(chunk_size).flat_map(|chunk| sieve.pass(chunk)).collect()
    }

    #[test]
    fn nothing_goes_but_the_contents_of_the_unread_elements_wherever_the_chunks_end() {
        let reply = format!("\u{feff}<?xml version=\"1.0\"?>\n{}", reply());
        for size in 1..=reply.len() {
            assert_eq!(
                String::from_utf8(slim(reply.as_bytes(), size)).unwrap(),
                reply.replace(INTERFACES, ""),
                "{size}"
            );
        }
    }

    #[test]
    fn those_contents_are_not_held_until_their_element_ends() {
        let mut sieve = Sieve::default();
        sieve.pass(UNREAD[0].0);
        assert!(sieve.pass(INTERFACES.repeat(1000).as_bytes()).is_empty() && sieve.pending.is_empty());
    }

    #[test]
    fn no_cut_or_unclosed_reply_is_made_whole() {
        let is_whole = |reply: &[u8]| whole::check("DescribeInstances", &slim(reply, 7)).is_ok();
        assert!(!is_whole(reply().replacen("</networkInterfaceSet>", "", 1).as_bytes()));
        let reply = reply().into_bytes();
        for length in 0..=reply.len() {
            assert_eq!(is_whole(&reply[..length]), length == reply.len(), "{length}");
        }
    }
}
