//! An allocation's name, and the slot that is part of it.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize, Serializer};

use crate::{GroupName, JobId};

/// An allocation's number within its group, which its replacement inherits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub u32);

impl Slot {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..=u32::MAX).map(Self)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `job.group[slot]`. Nomad's formats have only the text, so decoding reads the slot from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "String")]
pub struct AllocName {
    text: Box<str>,
    slot: Slot,
}

impl AllocName {
    pub fn new(job: &JobId, group: &GroupName, slot: Slot) -> Self {
        Self { text: format!("{job}.{group}[{slot}]").into(), slot }
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }
}

/// Any text is kept as it is. One that does not end in a number has slot zero.
impl From<String> for AllocName {
    fn from(text: String) -> Self {
        let number = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let slot = Slot(number.and_then(|(_, number)| number.parse().ok()).unwrap_or(0));
        Self { text: text.into(), slot }
    }
}

impl Serialize for AllocName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl Deref for AllocName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for AllocName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::from_json;

    #[test]
    fn a_name_is_encoded_as_its_text_and_decoded_with_its_slot() {
        for (text, slot) in [("web.g[12]", 12), ("a[1].b[2][3]", 3), ("web.g[x]", 0), ("", 0)] {
            let name: AllocName = from_json(json!(text)).unwrap();
            assert_eq!((name.slot(), json!(name)), (Slot(slot), json!(text)));
        }
        let made = AllocName::new(&"web".into(), &"g".into(), Slot(12));
        assert_eq!(made, AllocName::from("web.g[12]".to_owned()));
    }
}
