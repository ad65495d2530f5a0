//! Finding free ports on loopback.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    ops::Range,
};

use serde::{Deserialize, Serialize};

use super::{ServicesError, error::Doing};

/// Below the ports that systems give to outgoing connections, one of which could take a stopped service's port.
const RANGE: Range<u16> = 20_000..32_000;

/// The services' ports on 127.0.0.1. As a preference, 0 means any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ports {
    /// PostgreSQL.
    pub postgres: u16,
    /// RabbitMQ's AMQP listener.
    pub amqp: u16,
    /// RabbitMQ's management pages and API.
    pub management: u16,
}

impl Ports {
    /// The three ports.
    pub fn new(postgres: u16, amqp: u16, management: u16) -> Self {
        Self { postgres, amqp, management }
    }

    /// These ports, and the other's where these have no preference.
    pub(super) fn or(self, other: Self) -> Self {
        let or = |port, other| if port == 0 { other } else { port };
        Self::new(or(self.postgres, other.postgres), or(self.amqp, other.amqp), or(self.management, other.management))
    }
}

/// For each preferred port, that port if it is free, else another. All differ. Somebody may still take one before
/// the service does, so a start has to be ready to try again.
pub(super) fn free<const N: usize>(preferred: [u16; N]) -> Result<[u16; N], ServicesError> {
    let mut held = Vec::new();
    let mut ports = preferred;
    for port in &mut ports {
        let others = std::iter::repeat_with(|| fastrand::u16(RANGE)).take(200);
        let mut candidates = (*port != 0).then_some(*port).into_iter().chain(others);
        let found = candidates.find_map(|port| Some((port, TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?)));
        let (free, listener) =
            found.ok_or(io::ErrorKind::AddrInUse.into()).doing("find a free port on", "127.0.0.1")?;
        *port = free;
        held.push(listener);
    }
    Ok(ports)
}
