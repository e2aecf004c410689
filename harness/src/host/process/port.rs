//! Ports for children, which stay free until the child binds them.

use std::{
    io,
    net::{Ipv4Addr, UdpSocket},
    ops::Range,
};

/// Linux and macOS hand out only higher ports, so no outgoing connection can take one of these.
const RANGE: Range<u16> = 20_000..30_000;
const TRIES: usize = 200;

/// A port on loopback that no other run will pick while this value lives.
#[derive(Debug)]
pub struct Port {
    pub number: u16,
    /// The UDP port of the same number serves as a lock that leaves no file behind.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> io::Result<Self> {
        (0..TRIES)
            .find_map(|_| Self::try_reserve(fastrand::u16(RANGE)))
            .ok_or_else(|| io::Error::other("no free port on loopback"))
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Self::is_free(number).then_some(Self {
            number,
            _lock: lock,
        })
    }

    /// Whether nothing listens on the port.
    ///
    /// This connects and does not bind, since a listener of ours could linger in a child between
    /// its fork and its exec.
    pub fn is_free(number: u16) -> bool {
        std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, number)).is_err()
    }
}
