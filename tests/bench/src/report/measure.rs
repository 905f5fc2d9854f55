//! What is measured, and the targets.

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// Given in seconds.
    Time,
    Bytes,
    Count,
    /// Given as a fraction.
    Share,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Measure {
    pub name: &'static str,
    pub unit: Unit,
    /// How many times less than Nomad's Drover's figure is to be.
    pub target: Option<u32>,
}

impl Measure {
    pub const HEARTBEAT: Self = Self::of("CPU per heartbeat", Unit::Time).less(10);
    pub const HEARTBEAT_AMONG_MANY: Self =
        Self::of("CPU per heartbeat, 10,000 nodes", Unit::Time).less(30);
    pub const NODE_MEMORY: Self = Self::of("Memory per connected node", Unit::Bytes).less(10);
    pub const REGISTRATION: Self = Self::of("CPU per registration", Unit::Time).less(10);
    pub const PLACEMENT: Self = Self::of("CPU to place and deliver one", Unit::Time).less(10);
    pub const SPREAD_PLACEMENT: Self = Self::of("The same with spread", Unit::Time).less(10);
    pub const RESIDENT: Self = Self::of("Resident memory after placing", Unit::Bytes).less(5);
    pub const UPDATE: Self = Self::of("CPU per allocation update", Unit::Time).less(15);
    pub const LONE_UPDATE: Self = Self::of("Latency of a lone update", Unit::Time).less(10);
    pub const SUBMISSION: Self = Self::of("Job submission to node waking", Unit::Time).less(5);
    pub const FAILOVER: Self = Self::of("Leader's SIGKILL to next write", Unit::Time).less(3);
    pub const RESTART: Self = Self::of("Restart with 10,000 allocations", Unit::Time).less(10);
    pub const SILENT_FAILOVER: Self = Self::of("Leader's SIGSTOP to next write", Unit::Time);
    pub const NODES_USED: Self = Self::of("Nodes used", Unit::Count);
    pub const SPREAD_NODES_USED: Self = Self::of("Nodes used with spread", Unit::Count);
    pub const SPREAD_ERROR: Self = Self::of("Spread error", Unit::Share);

    pub const fn of(name: &'static str, unit: Unit) -> Self {
        Self { name, unit, target: None }
    }

    pub const fn less(self, times: u32) -> Self {
        Self { target: Some(times), ..self }
    }
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        let steps: &[(f64, &str)] = match self {
            Self::Time => &[(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")],
            Self::Bytes => &[(1e9, "GB"), (1e6, "MB"), (1e3, "KB")],
            Self::Share => &[(0.01, "%")],
            Self::Count => return format!("{value:.0}"),
        };
        let smallest = &steps[steps.len() - 1];
        let (step, name) = steps.iter().find(|(step, _)| value >= *step).unwrap_or(smallest);
        format!("{} {name}", rounded(value / step))
    }
}

/// To two digits or so, which is all that a run can tell.
pub fn rounded(value: f64) -> String {
    format!("{value:.*}", usize::from(value < 9.95))
}
