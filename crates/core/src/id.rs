//! Finding the EC2 instance that a piece of text names.

use std::{fmt, str::FromStr};

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// `i-` and 8 or 17 lower-case hex digits.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String)]
pub struct InstanceId(CompactString);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum IdError {
    #[error("not an instance ID (i- and 8 or 17 hex digits), a provider ID or an instance ARN")]
    Invalid,
    #[error("names a node that is not an EC2 instance")]
    Unsupported,
}

impl InstanceId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn bare(name: &str) -> Result<Self, IdError> {
        const OTHER_NODES: [&str; 4] = ["i-placeholder-", "fargate-", "hyperpod-", "mi-"];
        if OTHER_NODES.iter().any(|prefix| name.starts_with(prefix)) {
            return Err(IdError::Unsupported);
        }
        match name.strip_prefix("i-") {
            Some(hex) if matches!(hex.len(), 8 | 17) && hex.bytes().all(|b| b.is_ascii_hexdigit()) => {
                Ok(Self(name.into()))
            }
            _ => Err(IdError::Invalid),
        }
    }

    fn from_provider_path(path: &str) -> Result<Self, IdError> {
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        match segments[..] {
            [name] | [_, name] => Self::bare(name),
            [_, "sagemaker", ..] => Err(IdError::Unsupported),
            // A longer path is some other product's, even if it ends in an instance ID.
            [.., name] => Self::bare(name).and(Err(IdError::Invalid)),
            [] => Err(IdError::Invalid),
        }
    }

    fn from_arn(arn: &str) -> Result<Self, IdError> {
        match arn.split(':').collect::<Vec<_>>()[..] {
            [_, _partition, "ec2", _region, _account, resource] => {
                Self::bare(resource.strip_prefix("instance/").ok_or(IdError::Invalid)?)
            }
            _ => Err(IdError::Invalid),
        }
    }
}

impl FromStr for InstanceId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let mut text = CompactString::new(text.trim());
        text.make_ascii_lowercase();
        match text.split_once("://") {
            Some(("aws", path)) => Self::from_provider_path(path),
            Some((scheme, _)) if is_scheme(scheme) => Err(IdError::Unsupported),
            _ if text.starts_with("arn:") => Self::from_arn(&text),
            _ => Self::bare(&text),
        }
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

impl TryFrom<String> for InstanceId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|error| format!("{:?}: {error}", crate::text::clip(&text, 64)))
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_same_instance() {
        for text in [
            "i-0123456789abcdef0",
            " I-0123456789ABCDEF0\r\n",
            "aws:///us-west-2c/i-0123456789abcdef0",
            "aws:////i-0123456789abcdef0",
            "arn:aws-cn:ec2:cn-north-1:111122223333:instance/i-0123456789abcdef0",
        ] {
            assert_eq!(text.parse::<InstanceId>().unwrap().as_str(), "i-0123456789abcdef0");
        }
        assert_eq!("i-0123abcd".parse::<InstanceId>().unwrap().as_str(), "i-0123abcd");
    }

    #[test]
    fn other_kinds_of_node_are_unsupported() {
        for text in [
            "eks-hybrid:///us-west-2/prod/mi-0abc",
            "aws:///usw2-az2/sagemaker/cluster/hyperpod-x-i-0123456789abcdef0",
            "aws:///us-west-2a/0a1b-2c3d/fargate-ip-10-0-0-1.us-west-2.compute.internal",
            "aws:///us-east-1a/i-placeholder-workers-3",
            "gce://project/zone/i-0123456789abcdef0",
        ] {
            assert_eq!(text.parse::<InstanceId>(), Err(IdError::Unsupported), "{text}");
        }
    }

    #[test]
    fn near_misses_are_invalid() {
        for text in [
            "",
            "i-",
            "i-0123456789abcdef",
            "i-0123456789abcdefg",
            "aws:///",
            "aws:///us-west-2c/",
            "aws:///a/b/i-0123456789abcdef0",
            "://i-0123abcd",
            "arn:aws:ec2:us-west-2:111122223333:volume/i-0123abcd",
            "ip-10-0-0-1.ec2.internal",
        ] {
            assert_eq!(text.parse::<InstanceId>(), Err(IdError::Invalid), "{text}");
        }
    }
}
