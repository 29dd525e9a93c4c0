//! A reply counts only if it is whole. The SDK accepts unclosed XML and an empty body, and either
//! would then read as a shorter list, so absence from it would pass for evidence.

use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};
use serde::Deserialize;

use Shape::{List, Struct, Text};

#[derive(Debug, thiserror::Error)]
pub enum NotWhole {
    #[error("the reply is cut short or malformed: {0}")]
    Malformed(String),
    #[error("the reply has no {0}")]
    Lacks(&'static str),
}

/// What an element must hold. It may hold more.
enum Shape {
    Text,
    /// Any number of children, each with these fields.
    List(Fields),
    Struct(Fields),
}

type Fields = &'static [(&'static str, Shape)];

const EC2_INSTANCES: Shape = List(&[("instanceId", Text)]);
const MEMBERS: Shape = List(&[("InstanceId", Text)]);
const GROUPS: Shape = List(&[("AutoScalingGroupName", Text), ("Instances", MEMBERS)]);

/// Checks the body of a successful reply to `operation`: it is well formed to its last byte, it has the
/// list that was asked for, and everything in that list has its name.
pub fn check(operation: &str, body: &[u8]) -> Result<(), NotWhole> {
    let root: Fields = match operation {
        "DescribeInstances" => &[("reservationSet", List(&[("instancesSet", EC2_INSTANCES)]))],
        "DescribeInstanceStatus" => &[("instanceStatusSet", EC2_INSTANCES)],
        "TerminateInstances" => &[("instancesSet", EC2_INSTANCES)],
        "RebootInstances" | "GetConsoleOutput" => &[],
        "DescribeSubnets" => &[("subnetSet", List(&[("subnetId", Text)]))],
        "DescribeSecurityGroups" => &[("securityGroupInfo", List(&[("groupId", Text)]))],
        "DescribeWarmPool" => &[("DescribeWarmPoolResult", Struct(&[("Instances", MEMBERS)]))],
        "DescribeAutoScalingGroups" => &[("DescribeAutoScalingGroupsResult", Struct(&[("AutoScalingGroups", GROUPS)]))],
        _ => return check_shifts(body),
    };
    // A page can be many megabytes, and a tree of it several times that, so it is read as a stream.
    let mut xml = Reader::from_str(str::from_utf8(body).map_err(malformed)?);
    xml.config_mut().expand_empty_elements = true;
    let mut roots = 0;
    loop {
        match xml.read_event().map_err(malformed)? {
            Event::Start(_) => {
                check_fields(&mut xml, root)?;
                roots += 1;
            }
            Event::Text(text) if !text.trim_ascii().is_empty() => return Err(malformed("text outside any element")),
            Event::Eof if roots == 1 => return Ok(()),
            Event::Eof => return Err(malformed(format!("{roots} root elements"))),
            _ => {}
        }
    }
}

/// Reads to the end of the element that has just begun.
fn check_fields(xml: &mut Reader<&[u8]>, fields: Fields) -> Result<(), NotWhole> {
    let mut lacking: Vec<&str> = fields.iter().map(|&(name, _)| name).collect();
    while let Some(child) = next_child(xml)? {
        let Some((name, shape)) = fields.iter().find(|(name, _)| *name == child.local_name().as_ref()) else {
            xml.read_to_end(child.name()).map_err(malformed)?;
            continue;
        };
        match shape {
            Text if xml.read_to_end(child.name()).map_err(malformed)?.is_empty() => return Err(NotWhole::Lacks(name)),
            Text => {}
            Struct(fields) => check_fields(xml, fields)?,
            List(fields) => {
                while next_child(xml)?.is_some() {
                    check_fields(xml, fields)?;
                }
            }
        }
        lacking.retain(|lacked| lacked != name);
    }
    lacking.first().map_or(Ok(()), |name| Err(NotWhole::Lacks(name)))
}

/// The start of the open element's next child, or `None` at its end.
fn next_child<'a>(xml: &mut Reader<&'a [u8]>) -> Result<Option<BytesStart<'a>>, NotWhole> {
    loop {
        match xml.read_event().map_err(malformed)? {
            Event::Start(child) => return Ok(Some(child)),
            Event::End(_) => return Ok(None),
            Event::Eof => return Err(malformed("it ends inside an element")),
            _ => {}
        }
    }
}

/// ARC's two listings are JSON.
fn check_shifts(body: &[u8]) -> Result<(), NotWhole> {
    #[derive(Deserialize)]
    struct Listing {
        items: Vec<Item>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Item {
        away_from: String,
    }
    let Listing { items } = serde_json::from_slice(body).map_err(malformed)?;
    if items.iter().any(|item| item.away_from.is_empty()) { Err(NotWhole::Lacks("awayFrom")) } else { Ok(()) }
}

fn malformed(error: impl std::fmt::Display) -> NotWhole {
    NotWhole::Malformed(crate::text::clip(&error.to_string(), 200))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GROUPS: &str = r#"<?xml version="1.0"?>
        <Response xmlns="http://autoscaling.amazonaws.com/doc/2011-01-01/"><DescribeAutoScalingGroupsResult>
          <AutoScalingGroups>
            <member><Instances/><AutoScalingGroupName>&lt;</AutoScalingGroupName></member>
            <member>
              <AutoScalingGroupName>b</AutoScalingGroupName><Tags><member><Key>é</Key></member></Tags>
              <Instances><member><InstanceId>i-0123abcd</InstanceId></member></Instances>
            </member>
          </AutoScalingGroups>
          <NextToken>more</NextToken>
        </DescribeAutoScalingGroupsResult></Response>"#;

    fn check_groups(body: impl AsRef<[u8]>) -> Result<(), String> {
        check("DescribeAutoScalingGroups", body.as_ref()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_reply_is_whole_only_with_its_last_byte() {
        assert_eq!(check_groups(format!("\u{feff}{GROUPS}\n")), Ok(()));
        for length in 0..GROUPS.len() {
            assert!(check_groups(&GROUPS.as_bytes()[..length]).is_err(), "{length}");
        }
    }

    #[test]
    fn a_reply_with_a_piece_missing_or_added_is_not_whole() {
        for (piece, replacement, problem) in [
            ("<Instances/>", "", "has no Instances"),
            ("i-0123abcd", "", "has no InstanceId"),
            ("<AutoScalingGroupName>b</AutoScalingGroupName>", "<AutoScalingGroupName/>", "no AutoScalingGroupName"),
            ("</Key>", "", "malformed"),
            ("<NextToken>", "", "malformed"),
            ("</Response>", "</Response>Bad Gateway", "malformed"),
            ("</Response>", &format!("</Response>{GROUPS}"), "malformed"),
        ] {
            let error = check_groups(GROUPS.replace(piece, replacement)).unwrap_err();
            assert!(error.contains(problem), "{piece}: {error}");
        }
    }
}
