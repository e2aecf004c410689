//! Ports for children, which stay free until the child binds them.

use std::{
    io,
    net::{Ipv4Addr, UdpSocket},
    ops::Range,
};

/// Below the ports that Linux and macOS hand out themselves, so that no outgoing connection can take one.
const RANGE: Range<u16> = 20_000..30_000;
const TRIES: usize = 200;

#[derive(Debug)]
pub struct Port {
    pub number: u16,
    /// Holding the UDP port of the same number keeps other runs off this one, and leaves no file behind.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> io::Result<Self> {
        let reserve = |number| {
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Self::is_free(number).then_some(Self {
                number,
                _lock: lock,
            })
        };
        (0..TRIES)
            .find_map(|_| reserve(fastrand::u16(RANGE)))
            .ok_or_else(|| io::Error::other("no free port on loopback"))
    }

    /// A test by connecting, since a listener of ours could linger in a child between its fork and its exec.
    pub fn is_free(number: u16) -> bool {
        std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, number)).is_err()
    }
}
