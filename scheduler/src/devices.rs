//! Matches the devices that tasks ask for with those of a node.

use std::borrow::Cow;

use drover_model::{AllocatedDevices, Device, DeviceGroup, DeviceRequest, Node, TaskGroup, Usage};

use crate::filter::{Condition, Target};

const IDS: &str = "${device.ids}";

/// A group's `device` blocks.
pub struct DeviceMatcher<'a>(Vec<CompiledRequest<'a>>);

struct CompiledRequest<'a> {
    task: &'a str,
    request: &'a DeviceRequest,
    constraints: Vec<Condition<'a>>,
    affinities: Vec<(Condition<'a>, f64)>,
}

#[derive(Default)]
pub struct DeviceAssignment<'a> {
    /// Each with its task.
    pub devices: Vec<(&'a str, AllocatedDevices)>,
    /// From -1 to 1, if there are affinities.
    pub score: Option<f64>,
}

/// The first request that cannot be met, and by how many devices.
pub struct MissingDevices<'a> {
    pub name: &'a str,
    pub count: usize,
}

impl<'a> DeviceMatcher<'a> {
    pub fn new(group: &'a TaskGroup) -> Self {
        let compile = |task, request: &'a DeviceRequest| CompiledRequest {
            task,
            request,
            constraints: (request.constraints.iter())
                .map(|c| condition(&c.l_target, &c.operand, &c.r_target))
                .collect(),
            affinities: (request.affinities.iter())
                .map(|a| (condition(&a.l_target, &a.operand, &a.r_target), a.weight.into()))
                .collect(),
        };
        let mut requests: Vec<_> = (group.tasks.iter())
            .flat_map(|task| task.resources.devices.iter().map(|it| compile(&task.name, it)))
            .collect();
        // A request that any device would meet must not take the only one that meets another.
        requests.sort_by_key(|asked| {
            std::cmp::Reverse((asked.constraints.len(), asked.request.name.matches('/').count()))
        });
        Self(requests)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The devices of one request are all of one model.
    pub fn assign(
        &self,
        node: &Node,
        usage: &Usage,
    ) -> Result<DeviceAssignment<'a>, MissingDevices<'a>> {
        let mut assigned = DeviceAssignment::default();
        let (mut met, mut weights) = (0.0, 0.0);
        for asked in &self.0 {
            let count = asked.request.count as usize;
            let is_free = |group: &DeviceGroup, id: &String| {
                let mut own = assigned.devices.iter().filter(|(_, own)| own.model == group.model);
                usage.device_is_free(&group.model, id) && !own.any(|(_, own)| own.ids.contains(id))
            };
            let choices = (node.node_resources.devices.iter())
                .filter(|group| asked.request.names(&group.model))
                .map(|group| (group, asked.best_of(group, |id| is_free(group, id))));
            let best = choices.max_by(|(_, a), (_, b)| {
                a.len().cmp(&b.len()).then_with(|| mean_weight(a).total_cmp(&mean_weight(b)))
            });
            let found = best.as_ref().map_or(0, |(_, chosen)| chosen.len());
            let Some((group, chosen)) = best.filter(|_| found == count) else {
                return Err(MissingDevices { name: &asked.request.name, count: count - found });
            };
            met += mean_weight(&chosen);
            weights += asked.affinities.iter().map(|(_, weight)| weight.abs()).sum::<f64>();
            let ids = chosen.into_iter().map(|(device, _)| device.id.clone()).collect();
            assigned
                .devices
                .push((asked.task, AllocatedDevices { model: group.model.clone(), ids }));
        }
        assigned.score = (weights > 0.0).then(|| met / weights);
        Ok(assigned)
    }
}

impl CompiledRequest<'_> {
    /// As many suitable devices as are asked for, or fewer, with the weight of affinities met.
    fn best_of<'n>(
        &self,
        group: &'n DeviceGroup,
        is_free: impl Fn(&String) -> bool,
    ) -> Vec<(&'n Device, f64)> {
        let mut chosen: Vec<(_, f64)> = (group.instances.iter())
            .filter(|device| device.healthy && is_free(&device.id))
            .filter(|device| self.constraints.iter().all(|test| holds(test, group, device)))
            .map(|device| {
                let met = self.affinities.iter().filter(|(test, _)| holds(test, group, device));
                (device, met.map(|(_, weight)| weight).sum())
            })
            .collect();
        chosen.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        chosen.truncate(self.request.count as usize);
        chosen
    }
}

fn mean_weight(chosen: &[(&Device, f64)]) -> f64 {
    chosen.iter().map(|(_, weight)| weight).sum::<f64>() / chosen.len().max(1) as f64
}

/// Devices are judged one by one, so a list of IDs admits each that is in it.
fn condition<'a>(left: &'a str, operator: &'a str, right: &'a str) -> Condition<'a> {
    let lists_ids = left == IDS && operator.starts_with("set_contains");
    Condition::new(left, if lists_ids { "set_contains_any" } else { operator }, right)
}

fn holds(condition: &Condition, group: &DeviceGroup, device: &Device) -> bool {
    let [left, right] = condition.sides().map(|side| value(side, group, device));
    match [&left, &right].map(|side| side.as_deref().map(quantity)) {
        [Some(Some((left, kind))), Some(Some((right, other)))] => {
            let [left, right] = [left, right].map(|amount| amount.to_string());
            kind == other && condition.holds_between(Some(&left), Some(&right))
        }
        // An amount with a unit is neither more nor less than one without.
        [Some(Some(_)), Some(None)] | [Some(None), Some(Some(_))] => false,
        _ => condition.holds_between(left.as_deref(), right.as_deref()),
    }
}

fn value<'v>(side: Target<'v>, group: &'v DeviceGroup, device: &'v Device) -> Option<Cow<'v, str>> {
    let Some(property) = side.property() else { return Some(side.0.into()) };
    let value = match property.strip_prefix("device.")? {
        "ids" => &device.id,
        "type" => &group.model.kind,
        "vendor" => &group.model.vendor,
        "model" => &group.model.name,
        other => return group.attributes.get(other.strip_prefix("attr.")?)?.text().map(Cow::from),
    };
    Some(value.into())
}

/// Reads an amount such as `4 GiB` as a number of its base unit, and that unit.
fn quantity(text: &str) -> Option<(f64, &'static str)> {
    let base = ["B/s", "B", "Hz", "W"].into_iter().find(|base| text.ends_with(base))?;
    let scaled = text.strip_suffix(base)?;
    let number = scaled.trim_end_matches(char::is_alphabetic);
    let factor = match &scaled[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        "k" => 1e3,
        prefix => {
            let (letter, step) = prefix.strip_suffix('i').map_or((prefix, 1e3), |it| (it, 1024.0));
            let power = ["K", "M", "G", "T", "P", "E"].iter().position(|known| *known == letter)?;
            f64::powi(step, power as i32 + 1)
        }
    };
    Some((number.trim().parse::<f64>().ok()? * factor, base))
}
