//! Which of a service's instances are handed out. Each row records the outcome, as `withheld`.

use drover_model::{ServiceHealth, ServiceId, ServiceRegistration};
use imbl::OrdSet;

/// Why an instance is not simply one of those that serve.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It passes, but has a canary's tags, so those who look for the usual ones do not find it.
    Canary,
    Pending,
    Failing,
    Leaving,
}

/// The instances of one service that have a [`Standing`], and whether each is withheld.
#[derive(Clone, Default)]
pub(super) struct Listing(OrdSet<(Standing, bool, ServiceId)>);

impl Listing {
    fn entry(service: &ServiceRegistration) -> Option<(Standing, bool, ServiceId)> {
        let standing = match service.health? {
            ServiceHealth::Passing | ServiceHealth::Unknown => {
                service.has_canary_tags.then_some(Standing::Canary)?
            }
            ServiceHealth::Pending => Standing::Pending,
            ServiceHealth::Failing => Standing::Failing,
            ServiceHealth::Leaving => Standing::Leaving,
        };
        Some((standing, service.withheld, service.id.clone()))
    }

    pub fn add(&mut self, service: &ServiceRegistration) {
        self.0.extend(Self::entry(service));
    }

    pub fn remove(&mut self, service: &ServiceRegistration) {
        if let Some(entry) = Self::entry(service) {
            self.0.remove(&entry);
        }
    }

    /// The instances whose `withheld` has to change, in a service that has `total`.
    ///
    /// Those that serve are handed out. Without any, those that are leaving stand in, since they
    /// still run. Without those too, all are handed out.
    pub fn outdated(&self, total: usize) -> impl Iterator<Item = &ServiceId> {
        let any_serves = total > self.0.len();
        let any_passes = any_serves || self.has(Standing::Canary) || self.has(Standing::Leaving);
        let rules = [
            (Standing::Leaving, any_serves),
            (Standing::Pending, any_passes),
            (Standing::Failing, any_passes),
        ];
        rules.into_iter().flat_map(|(standing, withheld)| self.with(standing, !withheld))
    }

    /// Whether an instance is likely to serve soon.
    pub fn expects_more(&self) -> bool {
        self.has(Standing::Pending) || self.has(Standing::Canary)
    }

    fn has(&self, standing: Standing) -> bool {
        [false, true].into_iter().any(|withheld| self.with(standing, withheld).next().is_some())
    }

    fn with(&self, standing: Standing, withheld: bool) -> impl Iterator<Item = &ServiceId> {
        (self.0.range((standing, withheld, ServiceId::default())..))
            .take_while(move |entry| (entry.0, entry.1) == (standing, withheld))
            .map(|(.., id)| id)
    }
}
