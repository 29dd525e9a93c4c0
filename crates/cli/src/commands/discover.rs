//! `discover`: finding the stacks in some profiles and regions, and writing them as a targets file.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result, ensure};
use aws_sdk_cloudformation::types::Stack;

use super::stacks::{Stacks, warn_of_repeat};
use crate::{
    args::{Choice, Names},
    output,
    target::Target,
};

/// A stack is known by these, because a stack set makes up its stacks' names.
const OUTPUTS: [&str; 3] = ["Endpoint", "ApiArn", "ReconcileFunctionName"];

pub(super) async fn run(choice: &Choice, file: Option<&Path>) -> Result<()> {
    let places = Stacks::of(choice.names.places(&Names::default())?, choice.timeout);
    let (mut lines, mut stack_ids, mut failures) = (Vec::new(), HashSet::new(), 0);
    for (place, found) in places.each(search).await {
        match found {
            Ok(found) if found.is_empty() => output::warn(format!("{place}: there is no Rollcall stack")),
            Ok(found) => {
                for (stack_id, target) in found {
                    if stack_ids.insert(stack_id) { lines.push(target.to_string()) } else { warn_of_repeat(&target) }
                }
            }
            Err(error) => {
                output::error(&anyhow::anyhow!("{place}: {}", output::describe(&error)));
                failures += 1;
            }
        }
    }
    // A file that lacks some stacks would make every later total look complete.
    ensure!(failures == 0, "nothing was written, because {failures} of the places could not be searched");
    ensure!(!lines.is_empty(), "found no stack; name more places with --profile and --region");
    let Some(file) = file else { return output::line(lines.join("\n")) };
    std::fs::write(file, lines.join("\n") + "\n").with_context(|| format!("cannot write {}", file.display()))?;
    output::line(format!("Wrote {} to {}.", output::count(lines.len(), "stack"), file.display()))
}

/// Each Rollcall stack's ID, and the target that names it.
async fn search(place: &Target) -> Result<Vec<(Option<String>, Target)>> {
    let aws = place.credentials().await?.0;
    let listing = aws_sdk_cloudformation::Client::new(&aws).describe_stacks().into_paginator().items();
    let stacks =
        listing.send().try_collect().await.context("cannot list the stacks with cloudformation:DescribeStacks")?;
    let region = aws.region().map(ToString::to_string);
    let target =
        |stack: Stack| (stack.stack_id, Target { stack: stack.stack_name, region: region.clone(), ..place.clone() });
    Ok(stacks.into_iter().filter(is_rollcall).map(target).collect())
}

fn is_rollcall(stack: &Stack) -> bool {
    OUTPUTS.iter().all(|&key| stack.outputs().iter().any(|output| output.output_key() == Some(key)))
}
