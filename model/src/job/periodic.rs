//! Jobs that launch a copy of themselves on a schedule.

use jiff::tz::TimeZone;

use super::{Job, parse_cron};
use crate::schema::Preset::{True, Word};
use crate::schema::{NAMES, closed_blocks};
use crate::{JobId, Timestamp};

closed_blocks! {
    pub struct Periodic {
        enabled: bool as "Enabled", hcl("enabled"), optional, or(True);
        spec_type: String as "SpecType", api, null, or(Word("cron"));
        /// The older way to give one expression.
        spec: String as "Spec", hcl("cron"), null, bounded;
        specs: Vec<String> as "Specs", hcl("crons"), kind(NAMES);
        time_zone: String as "TimeZone", hcl("time_zone"), null, bounded, or(Word("UTC"));
        prohibit_overlap: bool as "ProhibitOverlap", hcl("prohibit_overlap"), null;
    }
}

impl Periodic {
    pub fn expressions(&self) -> impl Iterator<Item = &String> {
        Some(&self.spec).filter(|spec| !spec.is_empty()).into_iter().chain(&self.specs)
    }

    /// The first launch later than `after`, if there is any.
    pub fn next(&self, after: Timestamp) -> Option<Timestamp> {
        let after = jiff::Timestamp::from_second(after.unix_secs()).ok()?;
        let after = after.to_zoned_datetime(self.zone()?);
        (self.expressions().filter_map(|expression| parse_cron(expression).ok()))
            .filter_map(|cron| cron.find_next_occurrence(&after, false).ok())
            .filter_map(|next| next.timestamp().as_nanosecond().try_into().ok().map(Timestamp))
            .min()
    }

    pub(crate) fn zone(&self) -> Option<TimeZone> {
        TimeZone::get(&self.time_zone).ok()
    }
}

impl Job {
    /// The schedule on which the job launches, if it does. A parameterized job hands its schedule
    /// to the jobs that are dispatched from it.
    pub fn schedule(&self) -> Option<&Periodic> {
        self.periodic.as_ref().filter(|it| it.enabled && !self.stop && !self.is_parameterized())
    }

    /// The job that this periodic one launches for the time `at`.
    pub fn launched(&self, at: Timestamp) -> Self {
        let id = JobId::from(format!("{}/periodic-{}", self.id, at.unix_secs()));
        Self { periodic: None, ..self.child(id) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launches(specs: &str, zone: &str, after: &str) -> String {
        let specs = specs.split(';').map(str::to_owned).collect();
        let periodic = Periodic { specs, time_zone: zone.to_owned(), ..Periodic::default() };
        let after = format!("{after}Z").parse::<jiff::Timestamp>().unwrap().as_second();
        let first = periodic.next(Timestamp::from_unix_secs(after));
        let times = std::iter::successors(first, |last| periodic.next(*last)).take(2);
        Vec::from_iter(times.map(|time| time.to_string().replace(":00Z", ""))).join(" ")
    }

    #[test]
    fn expressions_mean_what_they_do_in_nomad() {
        for (specs, first) in [
            ("1 2 3 4 5", "2027-04-02T02:01"),
            ("1 2 3 4 * 2031", "2031-04-03T02:01"),
            ("1 2 3 4 5 * *", "2027-05-04T03:02:01Z"),
            ("5/20 * * * *", "2026-12-25T09:25"),
            ("0 0 L * *", "2026-12-31T00:00"),
            ("0 0 LW * *", "2026-12-31T00:00"),
            ("0 0 15W * *", "2027-01-15T00:00"),
            ("0 0 * * 5L", "2027-01-29T00:00"),
            ("0 0 * * 5#3", "2027-01-15T00:00"),
            ("0 0 ? * MON-FRI", "2026-12-28T00:00"),
            ("0 0 */10 * 1", "2026-12-28T00:00"),
            ("0 0 * * 7", "2026-12-27T00:00"),
            ("0 0 * january sunday", "2027-01-03T00:00"),
            ("@weekly", "2026-12-27T00:00"),
            ("@annually;@daily", "2026-12-26T00:00"),
            ("0 0 30 2 *", ""),
            ("0 0 1 1 * 2020", ""),
        ] {
            let times = launches(specs, "UTC", "2026-12-25T09:20:00");
            assert_eq!(times.split(' ').next(), Some(first), "{specs}");
        }
    }

    #[test]
    fn a_daily_job_runs_once_on_the_days_when_clocks_change() {
        for (specs, after, expected) in [
            ("30 2 * * *", "2027-03-14T00:00:00", "2027-03-14T07:00 2027-03-15T06:30"),
            ("30 1 * * *", "2027-11-07T00:00:00", "2027-11-07T05:30 2027-11-08T06:30"),
            ("30 * * * *", "2027-11-07T05:00:00", "2027-11-07T05:30 2027-11-07T06:30"),
        ] {
            assert_eq!(launches(specs, "America/New_York", after), expected, "{specs}");
        }
    }
}
