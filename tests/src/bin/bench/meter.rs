//! Where the machine's time goes while a workload runs. Linux only.

use std::time::Instant;

use crate::results::Figures;

/// Linux counts CPU time in hundredths of a second.
const TICK_US: f64 = 10_000.0;

/// The services' programs, by the name of their figure.
const SERVICES: [(&str, &str); 2] = [("database", "postgres"), ("broker", "beam.smp")];

pub struct Meter {
    began: Instant,
    services: [f64; 2],
    idle: f64,
}

impl Meter {
    pub fn start() -> Self {
        Self { began: Instant::now(), services: SERVICES.map(|(_, program)| ticks_of(program)), idle: idle_ticks() }
    }

    /// The rate of `count` messages, the services' CPU time for each, and the time of the cores that was left over.
    pub fn figures(&self, name: &str, count: usize) -> Figures {
        let rate = crate::rig::rate(count, self.began);
        let (now, each) = (Self::start(), |ticks: f64| ticks * TICK_US / count as f64);
        let mut figures = vec![(name.to_owned(), rate), (format!("{name}_idle_us"), each(now.idle - self.idle))];
        for (index, (service, _)) in SERVICES.iter().enumerate() {
            figures.push((format!("{name}_{service}_cpu_us"), each(now.services[index] - self.services[index])));
        }
        figures
    }
}

fn sum(line: &str, skip: usize, take: usize) -> f64 {
    line.split_whitespace().skip(skip).take(take).filter_map(|field| field.parse::<f64>().ok()).sum()
}

/// The time of every process with this name, and of their children that have ended.
fn ticks_of(program: &str) -> f64 {
    let name = format!("({program})");
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let stats = processes.filter_map(|process| std::fs::read_to_string(process.path().join("stat")).ok());
    stats.filter_map(|stat| Some(sum(stat.split_once(&name)?.1, 11, 4))).sum()
}

/// Idle, or waiting for the disk.
fn idle_ticks() -> f64 {
    sum(&std::fs::read_to_string("/proc/stat").unwrap_or_default(), 4, 2)
}
