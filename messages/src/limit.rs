//! Named limits, and the values of theirs that hold in a fleet.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    flow::quoted,
    rate::{MAX_COUNT, Rate},
    text,
};

/// The name of the built-in limit on heavy commands.
pub const HEAVY: &str = "heavy";

/// The built-in limit that lets one command run for each key. No user's limit can have this name.
pub const KEYS: &str = "#key";

const MAX_NAME_BYTES: usize = 100;

/// A value that is longer than this is cut, and gets a hash to keep it apart from others.
const MAX_VALUE_BYTES: usize = 255;

/// A limit, as one worker declares it or as it holds in the fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// Its name.
    pub name: String,
    /// The maximum number of commands that run concurrently, for each key.
    pub concurrency: Option<u32>,
    /// How often commands start, for each key.
    pub rate: Option<Rate>,
    /// How many may start together under the rate, after an idle period.
    pub burst: u32,
    /// What gives a command its key.
    pub per: Per,
    /// The types whose handlers name it.
    pub types: Vec<String>,
}

/// What a limit counts by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Per {
    /// There is one count for all.
    #[default]
    Fleet,
    /// A count for each tenant.
    Tenant,
    /// A count for each aggregate.
    Aggregate,
    /// A count for each value at this JSON pointer into the body.
    Value(String),
}

impl FromStr for Per {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        match written.trim().to_lowercase().as_str() {
            "tenant" => Ok(Self::Tenant),
            "aggregate" => Ok(Self::Aggregate),
            _ if written.starts_with('/') => Ok(Self::Value(written.to_owned())),
            _ => Err(format!("`{}` is not tenant, aggregate or a JSON pointer such as /customer", quoted(written))),
        }
    }
}

impl fmt::Display for Per {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fleet => "fleet",
            Self::Tenant => "tenant",
            Self::Aggregate => "aggregate",
            Self::Value(pointer) => pointer,
        })
    }
}

/// An operator's values for a limit, which take the place of the workers' own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Override {
    /// The limit's name.
    pub name: String,
    /// With none, the workers' value holds.
    pub concurrency: Option<u32>,
    /// With none, the workers' value holds.
    pub rate: Option<Rate>,
}

impl Limit {
    /// A limit on concurrency alone, with one count for the fleet.
    pub fn of_concurrency(name: &str, concurrency: u32) -> Self {
        Self { name: name.into(), concurrency: Some(concurrency), rate: None, burst: 1, per: Per::Fleet, types: vec![] }
    }

    /// Says what is wrong with a user's limit.
    pub fn check(&self) -> Result<(), String> {
        let is_plain = |character: char| character.is_alphanumeric() || "-_.".contains(character);
        if !(self.name.starts_with(char::is_alphanumeric) && self.name.chars().all(is_plain))
            || self.name.len() > MAX_NAME_BYTES
        {
            Err(format!(
                "a name has up to {MAX_NAME_BYTES} bytes of letters, digits, `-`, `_` and `.`, and begins with a letter \
                 or a digit"
            ))
        } else if self.name == HEAVY {
            Err("that limit is built in; set `heavy.cluster_limit`".into())
        } else if self.concurrency.is_none() && self.rate.is_none() {
            Err("it needs a `concurrency`, a `rate` or both".into())
        } else if self.rate.is_none() && self.burst != 1 {
            Err("`burst` has no effect without a `rate`".into())
        } else {
            check_count("concurrency", self.concurrency.unwrap_or(1))?;
            check_count("burst", self.burst)
        }
    }

    /// The same, with an operator's values.
    pub fn overridden(self, by: &Override) -> Self {
        Self { concurrency: by.concurrency.or(self.concurrency), rate: by.rate.or(self.rate), ..self }
    }
}

/// Checks a concurrency or a burst.
pub fn check_count(what: &str, count: u32) -> Result<(), String> {
    match count {
        1..=MAX_COUNT => Ok(()),
        _ => Err(format!("`{what}` must be from 1 to {MAX_COUNT}, not {count}")),
    }
}

/// One limit for each name, in the order of the names. It has the lowest of the declared values, applies to every type
/// that any declaration names, and counts by the `per` of the first.
pub fn strictest(declared: impl IntoIterator<Item = Limit>) -> Vec<Limit> {
    let mut limits = Vec::from_iter(declared);
    limits.sort_by(|one, other| one.name.cmp(&other.name));
    limits.dedup_by(|other, kept| {
        if other.name == kept.name {
            let bursts = [&*kept, other].into_iter().filter_map(|limit| limit.rate.and(Some(limit.burst)));
            kept.burst = bursts.min().unwrap_or(1);
            kept.concurrency = kept.concurrency.into_iter().chain(other.concurrency).min();
            kept.rate = kept.rate.into_iter().chain(other.rate).reduce(Rate::slower);
            kept.types.append(&mut other.types);
        }
        other.name == kept.name
    });
    for limit in &mut limits {
        limit.types.sort_unstable();
        limit.types.dedup();
    }
    limits
}

/// One count of a limit, written `NAME:VALUE`. The value is empty for the fleet's count, and for commands that have none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LimitKey(String);

impl LimitKey {
    /// The key under this limit for a tenant, an aggregate or another value.
    pub fn new(limit: &str, value: Option<&str>) -> Self {
        let value = value.unwrap_or_default();
        if value.len() <= MAX_VALUE_BYTES && !value.contains(char::is_control) {
            return Self(format!("{limit}:{value}"));
        }
        Self(format!("{limit}:{}… {}", text::printable(text::truncate(value, 100)), text::key(value).simple()))
    }

    /// As it is stored. It has no control characters.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name of its limit.
    pub fn limit(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(limit, _)| limit)
    }

    /// The tenant, aggregate or other value.
    pub fn value(&self) -> Option<&str> {
        Some(self.0.split_once(':')?.1).filter(|value| !value.is_empty())
    }
}

/// From the stored form.
impl From<String> for LimitKey {
    fn from(stored: String) -> Self {
        Self(stored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(concurrency: Option<u32>, rate: Option<&str>, burst: u32, types: &[&str]) -> Limit {
        let (rate, types) = (rate.map(|rate| rate.parse().unwrap()), types.iter().map(|it| it.to_string()).collect());
        Limit { name: "vendor".into(), concurrency, rate, burst, per: Per::Fleet, types }
    }

    #[test]
    fn the_lowest_of_each_value_holds_for_every_type_that_any_worker_names() {
        let heavy = Limit::of_concurrency(HEAVY, 8);
        let declared = [
            limit(Some(5), None, 1, &["B"]),
            heavy.clone(),
            limit(None, Some("100/m"), 4, &["A", "B"]),
            limit(Some(9), Some("2/s"), 3, &[]),
        ];
        assert_eq!(strictest(declared), [heavy, limit(Some(5), Some("100/m"), 3, &["A", "B"])]);
    }

    #[test]
    fn a_bad_limit_says_what_is_wrong() {
        let good = limit(Some(2), Some("1/s"), 3, &[]);
        assert_eq!(good.check(), Ok(()));
        for (bad, cause) in [
            (Limit { name: "a:b".into(), ..good.clone() }, "letters, digits"),
            (Limit { name: "..".into(), ..good.clone() }, "begins with"),
            (Limit { name: HEAVY.into(), ..good.clone() }, "built in"),
            (limit(None, None, 1, &[]), "or both"),
            (limit(Some(0), None, 1, &[]), "`concurrency` must be from 1"),
            (limit(Some(1), None, 2, &[]), "without a `rate`"),
            (limit(None, Some("1/s"), 0, &[]), "`burst` must be from 1"),
        ] {
            assert!(bad.check().unwrap_err().contains(cause), "{bad:?}");
        }
    }

    #[test]
    fn long_values_stay_apart_in_keys_of_bounded_length() {
        let [one, other] = ["1", "2"].map(|end| LimitKey::new("a", Some(&("x\n".repeat(5000) + end))));
        assert!(one != other && one.as_str().len() < 300 && !one.as_str().contains('\n'));
        let plain = LimitKey::new("a", Some("b:c"));
        assert_eq!((plain.limit(), plain.value(), LimitKey::new("a", None).value()), ("a", Some("b:c"), None));
    }
}
