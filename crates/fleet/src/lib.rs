//! Rollcall's view of EC2, Auto Scaling and ARC. It only describes and lists, but for a repair.
//!
//! This crate makes single calls and translates their replies. What to call, and what a reply proves,
//! is decided by [`rollcall_core::sweep::reader`].

mod calls;
mod groups;
mod instances;
mod network;
mod repair;
mod shifts;
mod slim;

use std::time::Duration;

use aws_config::{SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_ec2::config::retry::{RetryPartition, TokenBucket};
use rollcall_core::{
    InstanceId, Span, State,
    network::{SecurityGroup, Subnet},
    sweep::{
        Fleet, Shift, SurveyRequest,
        reader::{
            self, Aws, Call, FleetError, Group, Instance, InstanceQuery, Member, Reply, ShiftListing, SurveyOutcome,
        },
    },
    text::clip,
};

use calls::Calls;

/// The deadline of calls whose caller sets its own.
const NO_DEADLINE: Span = Span::hours(1);

pub struct AwsFleet {
    ec2: aws_sdk_ec2::Client,
    auto_scaling: aws_sdk_autoscaling::Client,
    arc: aws_sdk_arczonalshift::Client,
}

impl AwsFleet {
    pub fn new(config: &SdkConfig) -> Self {
        let retries = RetryConfig::standard().with_max_attempts(5).with_initial_backoff(Duration::from_millis(200));
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(3))
            .operation_attempt_timeout(Duration::from_secs(45));
        let config = &config.to_builder().retry_config(retries).timeout_config(timeouts.build()).build();
        // The SDK's own budget of retries never refills. Attempts and deadlines bound them instead.
        let unmetered = RetryPartition::custom("rollcall-fleet").token_bucket(TokenBucket::unlimited()).build();
        macro_rules! client {
            ($sdk:ident) => {
                $sdk::Client::from_conf($sdk::config::Builder::from(config).retry_partition(unmetered.clone()).build())
            };
        }
        Self {
            ec2: client!(aws_sdk_ec2),
            auto_scaling: client!(aws_sdk_autoscaling),
            arc: client!(aws_sdk_arczonalshift),
        }
    }

    /// What EC2 says now of up to 200 instances. It leaves out those that it does not know.
    pub async fn states(&self, ids: &[InstanceId]) -> Result<Vec<(InstanceId, Option<State>)>, FleetError> {
        let (session, mut states) = (self.session(), Vec::new());
        let fetch = |token| session.instances(InstanceQuery::ByFilter(ids), Call { token, deadline: NO_DEADLINE });
        let keep = |page: Vec<Instance>| states.extend(page.into_iter().map(|(id, sighting, _)| (id, sighting.state)));
        reader::read_pages("DescribeInstances", &mut None, fetch, keep).await?;
        Ok(states)
    }

    fn session(&self) -> Session<'_> {
        Session { fleet: self, calls: Calls::start() }
    }
}

/// The clients, with one job's clock and counts.
struct Session<'a> {
    fleet: &'a AwsFleet,
    calls: Calls,
}

impl Aws for Session<'_> {
    fn elapsed(&self) -> Span {
        self.calls.started.elapsed().into()
    }

    async fn instances(&self, query: InstanceQuery<'_>, call: Call) -> Reply<Instance> {
        self.describe_instances(query, call).await
    }

    async fn groups(&self, call: Call) -> Reply<Group> {
        self.describe_groups(call).await
    }

    async fn warm_pool(&self, group: &str, call: Call) -> Reply<Member> {
        self.describe_warm_pool(group, call).await
    }

    async fn shifts(&self, listing: ShiftListing, call: Call) -> Reply<Shift> {
        match listing {
            ShiftListing::Manual => self.list_zonal_shifts(call).await,
            ShiftListing::Autoshifts => self.list_autoshifts(call).await,
        }
    }
}

impl Fleet for AwsFleet {
    async fn survey(&self, request: SurveyRequest<'_>) -> SurveyOutcome {
        let SurveyRequest { live, resume, bookmarks, read_shifts, deadline } = request;
        let session = self.session();
        let time = deadline.saturating_duration_since(session.calls.started).into();
        let (mut outcome, checks) = tokio::join!(
            reader::survey(&session, live, (resume, bookmarks), read_shifts, time),
            reader::failed_checks(|check, call| session.failing(check, call), time),
        );
        outcome.survey.failed_checks = checks.map_err(|error| outcome.errors.push(error)).ok();
        SurveyOutcome { calls: session.calls.made.take(), attempts: session.calls.attempted.take(), ..outcome }
    }

    async fn subnets(&self) -> Result<Vec<Subnet>, FleetError> {
        self.session().list_subnets().await
    }

    async fn security_groups(&self) -> Result<Vec<SecurityGroup>, FleetError> {
        self.session().list_security_groups().await
    }
}

/// A name within AWS's own limits. The SDK fills in a missing required field with an empty string,
/// which must not erase a fact.
fn name(text: Option<&str>) -> Option<String> {
    text.filter(|text| !text.is_empty()).map(|text| clip(text, 256))
}
