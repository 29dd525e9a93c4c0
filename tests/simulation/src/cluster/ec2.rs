//! What EC2 and the groups say of the machines, in events and in listings.

use rollcall_core::{
    Check, Lifecycle, Membership, Observation, Profile, Sighting, Span, State, Time,
    sweep::{Description, Shift, Survey},
};

use super::{
    CLUSTER, Cluster, Fault, MachineId,
    machines::{Flaw, Machine, Power, ZONES},
};

/// EC2 lists a terminated instance for a while.
const LISTED_AFTER_END: Span = Span::minutes(2);

impl Power {
    pub(super) fn state(self) -> State {
        State::new(match self {
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::ShuttingDown => "shutting-down",
            Self::Terminated => "terminated",
        })
    }
}

pub(super) fn zone_id(zone: usize) -> String {
    format!("use1-az{zone}")
}

impl Machine {
    fn group(&self) -> Option<&'static str> {
        (self.traits.flaw != Some(Flaw::InNoGroup)).then_some(["workers", "batch"][self.traits.pool])
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = (&'static str, &'static str)> + Clone + use<> {
        let cluster = if self.traits.flaw == Some(Flaw::OtherClusters) { "staging" } else { CLUSTER };
        [("eks:cluster-name", cluster)].into_iter().chain(self.group().map(|it| ("aws:autoscaling:groupName", it)))
    }

    fn show_in(&self, survey: &mut Survey) {
        let profile = Profile {
            launched_at: Some(self.launched_at),
            hibernation: Some(self.traits.hibernates),
            ..Profile::from_tags(self.tags())
        };
        let sighting = Sighting {
            state: Some(self.power.state()),
            zone: Some(ZONES[self.traits.zone].to_owned()),
            zone_id: Some(zone_id(self.traits.zone)),
            cluster: profile.clusters.first().cloned(),
            membership: None,
        };
        if let Some(group) = self.group().filter(|_| self.power != Power::Terminated) {
            let membership = Membership::Inside { lifecycle: Lifecycle::new("InService"), group: group.to_owned() };
            survey.members.insert(self.id.clone(), Sighting { membership: Some(membership), ..Sighting::default() });
        }
        let state_reason = (self.power == Power::Stopped).then(|| "Client.UserInitiatedShutdown".to_owned());
        survey.instances.insert(self.id.clone(), sighting);
        survey.descriptions.insert(self.id.clone(), Description { profile: profile.into(), cause: None, state_reason });
        if self.has_failed_check {
            survey.failed_checks.get_or_insert_default().insert(self.id.clone(), vec![Check::System]);
        }
    }
}

impl Cluster {
    pub(super) fn announce(&mut self, id: MachineId) {
        let Machine { power, powered_at, is_denied: false, .. } = self.machines[id] else { return };
        self.send_event(id, power, powered_at);
    }

    pub(super) fn send_event(&mut self, id: MachineId, power: Power, at: Time) {
        let event = Observation::State { at: at.whole_seconds(), state: power.state() };
        self.stack.write(&self.machines[id].id, &[event.into()], self.now);
    }

    pub(super) fn shifts(&self) -> Vec<Shift> {
        let shifted = (0..ZONES.len()).filter(|&zone| self.faults.has(Fault::ZoneShifted(zone)));
        shifted.map(|zone| Shift { zone_id: zone_id(zone), kind: "ZONAL_AUTOSHIFT".to_owned() }).collect()
    }

    pub(super) fn is_listed(&self, machine: &Machine) -> bool {
        let is_forgotten = machine.power == Power::Terminated && self.now.since(machine.powered_at) > LISTED_AFTER_END;
        !machine.is_denied && !is_forgotten
    }

    /// A whole survey of an account that has only these machines.
    pub(super) fn survey<'a>(&self, machines: impl Iterator<Item = &'a Machine>) -> Survey {
        let mut survey = Survey {
            groups_listed: true,
            groups_complete: true,
            shifts: Some(self.shifts()),
            failed_checks: Some(<_>::default()),
            ..Survey::default()
        };
        machines.for_each(|machine| machine.show_in(&mut survey));
        Survey { listed: Some(survey.instances.len()), ..survey }
    }
}
