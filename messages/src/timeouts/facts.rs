//! What reports say about a timeout besides its state. Each fact comes from the newest report that has it.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Report, history::Stamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Facts {
    #[serde(rename = "n")]
    newest: Option<Stamp>,
    #[serde(rename = "i")]
    pub saga_id: Uuid,
    #[serde(rename = "e")]
    pub endpoint_name: String,
    #[serde(rename = "s")]
    pub saga_type: String,
    #[serde(rename = "t")]
    pub timeout_type: Fact,
    #[serde(rename = "c")]
    pub correlation_value: Fact,
    #[serde(rename = "h")]
    pub host: Fact,
    #[serde(rename = "hi")]
    pub host_id: Fact,
    #[serde(rename = "a")]
    pub management_address: Fact,
}

/// A value that some reports lack, with the stamp of its report unless that is the newest of all, as it mostly is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fact(Option<String>, Option<Stamp>);

impl Facts {
    pub fn learn(&mut self, report: &Report, stamp: Stamp) {
        let (origin, newest) = (report.origin(), self.newest);
        for (fact, value) in [
            (&mut self.timeout_type, report.timeout_type()),
            (&mut self.correlation_value, origin.correlation_property_value.as_deref()),
            (&mut self.host, origin.host.as_deref()),
            (&mut self.host_id, origin.host_id.as_deref()),
            (&mut self.management_address, origin.management_address.as_deref()),
        ] {
            fact.learn(value, stamp, newest);
        }
        if Some(stamp) > newest {
            self.newest = Some(stamp);
            self.saga_id = origin.saga_id;
            self.endpoint_name.clone_from(&origin.endpoint_name);
            self.saga_type.clone_from(&origin.saga_type);
        }
    }
}

impl Fact {
    pub fn get(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub fn value_mut(&mut self) -> Option<&mut String> {
        self.0.as_mut()
    }

    fn learn(&mut self, value: Option<&str>, stamp: Stamp, newest: Option<Stamp>) {
        let mut since = self.0.as_ref().and(self.1.or(newest));
        if let Some(value) = value.filter(|_| Some(stamp) > since) {
            value.clone_into(self.0.get_or_insert_default());
            since = Some(stamp);
        }
        self.1 = since.filter(|_| since < newest.max(Some(stamp)));
    }
}
