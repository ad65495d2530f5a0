//! Each timeout fires once or is canceled, each tick runs once, and each batch ends once.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ackwell_messages::time;
use ackwell_tests::witness::over_time::Sighting;
use sqlx::PgPool;

use super::{FOR_OPERATOR, Published};
use crate::faults::{World, check::Findings};

/// What the database has, at one moment.
#[derive(Default)]
struct Stored {
    /// The details by kind and subject, in the order of writing.
    sightings: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    completed: HashSet<String>,
    /// The ids of the timeouts that an operator's request has canceled.
    canceled: HashSet<String>,
    /// The timeouts that show as pending, and the operations that do.
    pending: Vec<String>,
}

impl Stored {
    async fn read(db: &PgPool) -> sqlx::Result<Self> {
        let mut tx = db.begin_with("begin isolation level repeatable read").await?;
        let mut stored = Self::default();
        for Sighting { kind, subject, detail } in
            sqlx::query_as("select * from sightings order by n").fetch_all(&mut *tx).await?
        {
            stored.sightings.entry(kind).or_default().entry(subject).or_default().push(detail);
        }
        let mut texts = async |query: &'static str| sqlx::query_scalar::<_, String>(query).fetch_all(&mut *tx).await;
        let completed =
            "select id from ackwell.commands join ackwell.command_outcomes using (seq) where status = 'Completed'";
        stored.completed.extend(texts(completed).await?);
        let canceled = "select timeout_id from ackwell.operations where change = 'Cancel' and outcome = 'Applied'";
        stored.canceled.extend(texts(canceled).await?);
        let pending =
            "select 'a timeout of ' || saga_id from ackwell.timeouts where saga_type = 'Watch' and stage in (1, 2)
                       union all select 'the operation ' || id from ackwell.operations where outcome = 'Pending'";
        stored.pending = texts(pending).await?;
        Ok(stored)
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = (&String, &Vec<String>)> {
        self.sightings.get(kind).into_iter().flatten()
    }

    fn of(&self, kind: &str, subject: &str) -> &[String] {
        self.sightings.get(kind).and_then(|all| all.get(subject)).map_or(&[], Vec::as_slice)
    }
}

pub async fn check(world: &World, findings: &mut Findings) -> sqlx::Result<()> {
    let stored = Stored::read(world.rig.stage.db()).await?;
    let published = &world.ledger.borrow().over_time;
    for kind in ["set", "withdrawn", "fired", "tick", "fanned", "member", "then", "on_failure"] {
        let repeated = stored.all(kind).filter(|(_, details)| details.len() > 1);
        findings
            .broken
            .extend(repeated.map(|(subject, _)| format!("over time: `{kind}` has happened twice to {subject}")));
    }
    let by_operator = sagas(published, &stored, findings);
    ticks(&stored, findings);
    batches(published, &stored, findings);
    let count = |kind| stored.all(kind).count();
    let figures = [
        ("sagas", count("handled")),
        ("of their timeouts fired", count("fired")),
        ("withdrawn", count("withdrawn")),
        ("ticks", count("tick")),
        ("batches completed", count("then")),
    ];
    findings
        .open
        .extend(figures.iter().filter(|(_, count)| *count == 0).map(|(name, _)| format!("over time: no {name}")));
    for (name, count) in
        figures.into_iter().chain([("failed", count("on_failure")), ("cancels by the operator", by_operator)])
    {
        findings.figures += &format!(", {count} {name}");
    }
    Ok(())
}

/// Returns how many timeouts the operator has canceled.
fn sagas(published: &Published, stored: &Stored, findings: &mut Findings) -> usize {
    let unfinished = published.wishes.iter().filter(|id| !stored.completed.contains(*id));
    findings.open.extend(unfinished.chain(&stored.pending).map(|what| format!("sagas: {what} has not ended")));
    for (saga, counts) in stored.all("handled") {
        if !(1..).zip(counts).all(|(expected, count): (u64, _)| *count == expected.to_string()) {
            findings.broken.push(format!("sagas: the state of {saga} has counted {counts:?}"));
        }
    }
    let canceled = published.asked.iter().filter(|(id, _)| stored.canceled.contains(*id));
    let canceled = HashSet::<&String>::from_iter(canceled.map(|(_, token)| token));
    for (token, names) in stored.all("set") {
        let is_canceled = canceled.contains(token) || !stored.of("withdrawn", token).is_empty();
        match (stored.of("fired", token).first(), is_canceled) {
            (None, false) => findings.open.push(format!("sagas: the timeout of {token} has not fired")),
            (Some(_), true) => {
                findings.broken.push(format!("sagas: the timeout of {token} has fired, and was canceled"))
            }
            (Some(when), _) if when == "early" && !names[0].starts_with(FOR_OPERATOR) => {
                findings.broken.push(format!("sagas: the timeout of {token} has fired early"));
            }
            _ => {}
        }
    }
    let unset = stored.all("fired").filter(|(token, _)| stored.of("set", token).is_empty());
    findings
        .broken
        .extend(unset.map(|(token, _)| format!("sagas: the timeout of {token} has fired, and was never set")));
    canceled.len()
}

fn ticks(stored: &Stored, findings: &mut Findings) {
    let seconds = BTreeSet::from_iter(stored.all("tick").map(|(at, _)| time::parse(at).unwrap().timestamp()));
    let (Some(first), Some(last)) = (seconds.first(), seconds.last()) else { return };
    let missing = (*first..*last).filter(|second| !seconds.contains(second));
    findings.open.extend(missing.map(|second| format!("schedules: the tick of {second} has not run")));
    if chrono::Utc::now().timestamp() - last > 5 {
        findings.open.push("schedules: the ticks have stopped".into());
    }
}

fn batches(published: &Published, stored: &Stored, findings: &mut Findings) {
    for (id, expected) in &published.batches {
        for (kind, is_due) in [("then", expected.completes), ("on_failure", expected.fails)] {
            match (stored.of(kind, id).first(), is_due) {
                (None, true) => findings.open.push(format!("batches: `{kind}` of {id} has not run")),
                (Some(_), false) => findings.broken.push(format!("batches: `{kind}` of {id} has run for no reason")),
                (Some(results), _) if kind == "then" && *results != expected.members.join(" ") => {
                    findings.broken.push(format!("batches: {id} has ended with only the results of: {results}"));
                }
                _ => {}
            }
        }
    }
}

#[test]
fn a_timeout_must_either_fire_or_be_canceled() {
    for (kinds, broken, open) in
        [(&["fired"][..], 0, 0), (&["withdrawn"], 0, 0), (&[], 0, 1), (&["fired", "withdrawn"], 1, 0)]
    {
        let (mut stored, mut findings) = (Stored::default(), Findings::default());
        let once = |kind: &&str| (kind.to_string(), BTreeMap::from([("token".to_owned(), vec![String::new()])]));
        stored.sightings.extend(["set"].iter().chain(kinds).map(once));
        sagas(&Published::default(), &stored, &mut findings);
        assert_eq!((findings.broken.len(), findings.open.len()), (broken, open), "{kinds:?}");
    }
}
