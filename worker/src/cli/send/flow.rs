//! The options of `send` for flow control.

use std::time::Duration;

use ackwell_messages::{flow::Priority, names};
use clap::builder::NonEmptyStringValueParser;

use crate::cli::when;

#[derive(clap::Args)]
pub(super) struct FlowOptions {
    /// The tenant that the command belongs to. Tenants share the workers fairly
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    tenant: Option<String>,
    /// high, normal or low [default: its handler's, else normal]
    #[arg(long)]
    priority: Option<Priority>,
    /// Cancel the command if it has not started by this time, or within this long of being recorded, such as 10m
    #[arg(long, value_name = "TIME|DURATION", value_parser = expiry)]
    expires: Option<String>,
    /// Replace the waiting command that has this key and tenant. Add --delay to debounce
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// With --key, cancel this command instead if one with that key is waiting or running
    #[arg(long, requires = "key")]
    keep_first: bool,
    /// With --key, the longest that replacements may postpone the run
    #[arg(long, value_name = "DURATION", value_parser = when::duration, requires = "key")]
    max_delay: Option<Duration>,
}

impl FlowOptions {
    /// Each option's header, with a value if it is given.
    pub fn headers(&self) -> [(&'static str, Option<String>); 6] {
        [
            (names::TENANT, self.tenant.clone()),
            (names::PRIORITY, self.priority.map(|priority| priority.to_string())),
            (names::EXPIRES, self.expires.clone()),
            (names::KEY, self.key.clone()),
            (names::KEEP_FIRST, self.keep_first.then(|| "true".into())),
            (names::MAX_DELAY, self.max_delay.map(when::millis)),
        ]
    }
}

/// As the header has it. `09:00:00` could be a duration too, but is read as a time of day, as in every other option.
fn expiry(text: &str) -> Result<String, String> {
    match when::duration(text) {
        Ok(duration) if !text.contains(':') => Ok(when::millis(duration)),
        _ => when::due(text).map(when::iso),
    }
}
