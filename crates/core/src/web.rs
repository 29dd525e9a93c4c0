//! Recognising a request that a web page made. Servers on loopback check no signatures, and any page
//! that their user opens can send to them.

use std::net::IpAddr;

/// `header` looks up one of the request's headers by its lower-case name.
pub fn is_from_web_page<'a>(header: impl Fn(&str) -> Option<&'a [u8]>) -> bool {
    // `none` is the user typing the address.
    let is_cross_site = header("sec-fetch-site").is_some_and(|site| site != b"none");
    // A page can point its own name at loopback, and then reads with neither of the other headers.
    let is_rebound =
        header("user-agent").is_some_and(|agent| agent.starts_with(b"Mozilla/")) && has_foreign_host(&header);
    header("origin").is_some() || is_cross_site || is_rebound
}

/// Is the request for a name that is not loopback's own? A server on loopback gets one only by rebinding.
pub fn has_foreign_host<'a>(header: impl Fn(&str) -> Option<&'a [u8]>) -> bool {
    !header("host").is_some_and(|host| is_local_name(&String::from_utf8_lossy(host).to_ascii_lowercase()))
}

fn is_local_name(authority: &str) -> bool {
    let host = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(authority, |(host, _)| host);
    is_loopback(host) || host.parse::<IpAddr>().is_ok()
}

/// Is this URL's host a loopback address, or `localhost` or a name under it?
pub fn is_loopback(host: &str) -> bool {
    host.rsplit('.').next() == Some("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
