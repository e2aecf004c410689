//! Addresses, CIDRs and the pools that addresses come from.

use std::{
    fmt,
    net::{AddrParseError, IpAddr, Ipv6Addr},
    ops::RangeInclusive,
    str::FromStr,
};

use ipnet::IpNet;

/// An IP address by value. IPv4 is held in its IPv6-mapped form, so both spellings of it are equal, as in Go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u128);

impl Address {
    /// The address in its own family.
    pub fn ip(self) -> IpAddr {
        Ipv6Addr::from(self.0).to_canonical()
    }
}

impl From<IpAddr> for Address {
    fn from(ip: IpAddr) -> Self {
        Self(match ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped().into(),
            IpAddr::V6(ip) => ip.into(),
        })
    }
}

impl FromStr for Address {
    type Err = AddrParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<IpAddr>().map(Self::from)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ip().fmt(f)
    }
}

/// Why text is no CIDR or pool.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum ParseError {
    #[error("must be a CIDR, such as 10.0.0.0/8 or fd00::/64")]
    Cidr,
    #[error("must be a CIDR or a range, such as 10.0.0.1-10.0.0.9")]
    Pool,
    #[error("the range ends before it starts")]
    Reversed,
    #[error("the range mixes IPv4 and IPv6")]
    Mixed,
}

/// Reads a CIDR as strictly as Go's `netip` does. ipnet's own parser lets leading zeros through.
pub fn cidr(text: &str) -> Result<IpNet, ParseError> {
    let parse = || {
        let (address, written) = text.split_once('/')?;
        let length = written
            .parse()
            .ok()
            .filter(|length: &u8| length.to_string() == written)?;
        IpNet::new(address.parse().ok()?, length).ok()
    };
    parse().ok_or(ParseError::Cidr)
}

/// An inclusive range of addresses of one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// The lowest address.
    pub first: Address,
    /// The highest address.
    pub last: Address,
}

impl Pool {
    /// The pool as numbers.
    pub fn range(self) -> RangeInclusive<u128> {
        self.first.0..=self.last.0
    }
}

impl FromStr for Pool {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let Some((first, last)) = text.split_once('-') else {
            let block = cidr(text.trim()).map_err(|_| ParseError::Pool)?;
            return Ok(Self {
                first: block.addr().into(),
                last: block.broadcast().into(),
            });
        };
        let address = |text: &str| text.trim().parse::<Address>().map_err(|_| ParseError::Pool);
        let (first, last) = (address(first)?, address(last)?);
        if first.ip().is_ipv4() != last.ip().is_ipv4() {
            Err(ParseError::Mixed)
        } else if first > last {
            Err(ParseError::Reversed)
        } else {
            Ok(Self { first, last })
        }
    }
}
