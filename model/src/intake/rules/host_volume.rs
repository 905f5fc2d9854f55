//! Rules for the specification of a dynamic host volume.

use super::{Report, placement, require};
use crate::{HostVolume, JobProblems, JobType};

const MAX_NAME_CHARS: usize = 128;
const MAX_PATH_BYTES: usize = 4096;
/// For its constraints, and for its capabilities.
const MAX_BLOCKS: usize = 64;
/// For its parameters and its constraints together.
const MAX_TEXT_BYTES: usize = 64 << 10;

impl HostVolume {
    pub fn validate(&self) -> Result<(), JobProblems> {
        let mut report = Report::default();
        check_sizes(self, &mut report);
        require!(report, !self.name.is_empty(), "missing name");
        require!(report, !self.name.contains(char::is_control), "name has a control character");

        let (min, max) = (self.requested_capacity_min_bytes, self.requested_capacity_max_bytes);
        require!(report, min.min(max).min(self.capacity_bytes) >= 0, "a capacity is negative");
        require!(
            report,
            max == 0 || min <= max,
            "capacity_max ({max}) must be larger than capacity_min ({min})"
        );

        placement::check(JobType::Service, &self.constraints, &[], &[], &mut report);
        for operand in self.constraints.iter().map(|constraint| &constraint.operand) {
            require!(
                report,
                !operand.starts_with("distinct_"),
                "invalid constraint {operand}: volumes of one name are always on distinct hosts"
            );
        }
        report.finish().map(drop)
    }
}

fn check_sizes(volume: &HostVolume, report: &mut Report) {
    for (field, name) in [("name", &volume.name), ("plugin_id", &volume.plugin_id)] {
        let is_short = name.chars().count() <= MAX_NAME_CHARS;
        require!(report, is_short, "{field} is longer than {MAX_NAME_CHARS} characters");
    }
    let is_short = volume.host_path.len() <= MAX_PATH_BYTES;
    require!(report, is_short, "host_path is longer than {MAX_PATH_BYTES} bytes");
    let blocks = volume.constraints.len().max(volume.requested_capabilities.len());
    require!(report, blocks <= MAX_BLOCKS, "more than {MAX_BLOCKS} constraints or capabilities");
    let parameters = volume.parameters.iter().flat_map(|(key, value)| [key, value]);
    let constraints = volume.constraints.iter().flat_map(|it| [&it.l_target, &it.r_target]);
    require!(
        report,
        parameters.chain(constraints).map(String::len).sum::<usize>() <= MAX_TEXT_BYTES,
        "parameters and constraints are longer than {MAX_TEXT_BYTES} bytes"
    );
}
