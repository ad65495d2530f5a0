//! The figures, and the targets that they are held against.

use std::{collections::BTreeMap, fmt::Write};

use serde_json::{Value, json};

use crate::{limited::RATE, rig::Rig};

/// Figures by name. A name ends in its unit, unless that is messages a second.
pub type Figures = Vec<(String, f64)>;

pub fn figures<const N: usize>(figures: [(&str, f64); N]) -> Figures {
    figures.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The value below which this share of the values lie.
pub fn percentile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

use Bound::{AtLeast, AtMost};

/// A figure, the one that it is divided by, and the bound on that.
const TARGETS: &[(&str, Option<&str>, Bound)] = &[
    ("reports", Some("batch_floor"), AtLeast(0.7)),
    ("reports", Some("transaction_per_message"), AtLeast(8.0)),
    ("commands_empty", Some("batch_floor"), AtLeast(0.7)),
    ("commands_empty", Some("river_empty"), AtLeast(1.25)),
    ("commands_empty", Some("dramatiq_empty"), AtLeast(2.5)),
    ("commands_buffered_insert", Some("dramatiq_insert"), AtLeast(3.5)),
    ("commands_own_transaction", Some("dramatiq_insert"), AtLeast(1.2)),
    ("commands_hot_aggregate", Some("dramatiq_insert"), AtLeast(5.0)),
    ("commands_burst_after_idling", Some("commands_empty"), AtLeast(0.8)),
    ("commands_over_500_types", Some("commands_over_1_type"), AtLeast(0.8)),
    ("commands_over_500_types_wal_bytes", Some("commands_over_1_type_wal_bytes"), AtMost(1.25)),
    ("failures_taken_in", Some("batch_floor"), AtLeast(0.2)),
    ("failures_replayed", Some("batch_floor"), AtLeast(0.2)),
    ("latency_median_ms", Some("bare_latency_median_ms"), AtMost(2.0)),
    ("idle_cpu_percent", None, AtMost(1.0)),
    ("idle_statements_per_second", None, AtMost(5.0)),
    ("heavy_permits_busy_percent", None, AtLeast(95.0)),
    ("heavy_beside_latency_median_ms", Some("heavy_before_latency_median_ms"), AtMost(2.0)),
    ("flow_rate_used_percent", None, AtLeast(95.0)),
    ("flow_rate_most_starts_in_a_second", None, AtMost(RATE as f64)),
    ("flow_noisy_tenant_median_ms", Some("flow_noisy_tenant_allowed_ms"), AtMost(1.0)),
    ("flow_full_key_median_ms", Some("flow_full_key_allowed_ms"), AtMost(1.0)),
    ("flow_empty_tenants_limited", Some("flow_empty_plain"), AtLeast(0.7)),
    ("timeouts_pending_late_most_ms", None, AtMost(1000.0)),
    ("batch_members", Some("batch_plain_sends"), AtLeast(0.7)),
    ("batch_members", Some("batch_plain_backlog"), AtLeast(0.7)),
    ("snapshot_unordered_after", Some("snapshot_unordered_before"), AtLeast(0.7)),
    ("snapshot_ordered_after", Some("snapshot_ordered_before"), AtLeast(0.7)),
    ("backlog_large_resident_mib", None, AtMost(64.0)),
    ("backlog_large", Some("backlog_small"), AtLeast(0.8)),
    ("large_most_resident_mib", None, AtMost(512.0)),
    ("steady_last", Some("steady_first"), AtLeast(0.8)),
];

/// For each pair of figures that end in these, a page over ten times the records may take three times as long.
const SMALL_AND_LARGE: (&str, &str) = ("_small_ms", "_large_ms");

pub struct Results {
    setting: Value,
    rounds: BTreeMap<String, Vec<f64>>,
}

impl Results {
    pub async fn new(rig: &Rig) -> Self {
        let stage = rig.stage().await;
        let postgres: String =
            sqlx::query_scalar("show server_version").fetch_one(stage.db()).await.expect("a version");
        let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let setting = json!({
            "cores": std::thread::available_parallelism().map_or(0, usize::from),
            "cpu": cpus.lines().find_map(|line| line.strip_prefix("model name")).map(|name| name.trim_start_matches(['\t', ':', ' '])),
            "postgresql": postgres,
            "rabbitmq": stage.management().get("/api/overview").await.json()["rabbitmq_version"],
            "rounds": rig.rounds,
            "scale": rig.scale,
        });
        Self { setting, rounds: BTreeMap::new() }
    }

    pub fn add(&mut self, figures: Figures) {
        for (name, value) in figures {
            eprintln!("{name}: {value:.2}");
            self.rounds.entry(name).or_default().push(value);
        }
    }

    fn median(&self, name: &str) -> Option<f64> {
        self.rounds.get(name).map(|values| percentile(values, 0.5))
    }

    /// Those whose figures were measured: what is compared, its value, the bound, and whether that holds.
    fn targets(&self) -> Vec<(String, f64, String, bool)> {
        let (small, large) = SMALL_AND_LARGE;
        let pages = self
            .rounds
            .keys()
            .filter_map(|name| Some((name.as_str(), format!("{}{small}", name.strip_suffix(large)?))));
        let fixed = TARGETS.iter().map(|(name, base, bound)| (*name, base.map(str::to_owned), *bound));
        let all = fixed.chain(pages.map(|(name, base)| (name, Some(base), AtMost(3.0))));
        all.filter_map(|(name, base, bound)| {
            let value = self.median(name)? / base.as_deref().map_or(Some(1.0), |base| self.median(base))?;
            let compared = base.map_or_else(|| name.to_owned(), |base| format!("{name} / {base}"));
            Some(match bound {
                AtLeast(least) => (compared, value, format!(">= {least}"), value >= least),
                AtMost(most) => (compared, value, format!("<= {most}"), value <= most),
            })
        })
        .collect()
    }

    pub fn json(&self) -> String {
        let figure =
            |(name, rounds): (&String, _)| (name.clone(), json!({ "median": self.median(name), "rounds": rounds }));
        let target =
            |(compared, value, bound, met)| json!({ "compared": compared, "value": value, "bound": bound, "met": met });
        let all = json!({
            "setting": self.setting,
            "figures": self.rounds.iter().map(figure).collect::<serde_json::Map<_, _>>(),
            "targets": self.targets().into_iter().map(target).collect::<Vec<_>>(),
        });
        format!("{all:#}")
    }

    pub fn table(&self) -> String {
        let mut text = format!("{}\n\n", self.setting);
        for (name, rounds) in &self.rounds {
            let _ = writeln!(text, "{name:<48}{:>12.2}   {rounds:.1?}", percentile(rounds, 0.5));
        }
        for (compared, value, bound, met) in self.targets() {
            let _ = write!(text, "\n{compared:<72}{value:>8.2}  {bound:<8}{}", if met { "met" } else { "MISSED" });
        }
        text
    }
}
