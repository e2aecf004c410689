//! Addresses, CIDRs and the pools that addresses come from.

use std::{
    fmt,
    net::{AddrParseError, IpAddr, Ipv6Addr},
    ops::RangeInclusive,
    str::FromStr,
};

use ipnet::IpNet;

/// An IP address by value.
///
/// IPv4 is held in its IPv6-mapped form, so both spellings of it are equal, as they are in Go.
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
        match ip {
            IpAddr::V4(ip) => Self(ip.to_ipv6_mapped().into()),
            IpAddr::V6(ip) => Self(ip.into()),
        }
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

/// Reads a CIDR as Go's `netip.ParsePrefix` does, which allows no leading zero in the length.
pub fn strict_cidr(text: &str) -> Result<IpNet, ParseError> {
    let block = lenient_cidr(text).ok_or(ParseError::Cidr)?;
    if !text.ends_with(&format!("/{}", block.prefix_len())) {
        return Err(ParseError::Cidr);
    }
    Ok(block)
}

/// Reads a CIDR as Go's `net.ParseCIDR` does. ipnet's parser would allow `010.0.0.0`.
fn lenient_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    // Rust's integers may have a sign, and Go's lengths may not.
    if length.starts_with('+') {
        return None;
    }
    IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()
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

    /// Whether the address is one of the pool's.
    pub fn contains(self, address: Address) -> bool {
        self.range().contains(&address.0)
    }
}

impl FromStr for Pool {
    type Err = ParseError;

    /// Reads `from-to`, or a CIDR, which runs from the address as written to its block's end.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let Some((first, last)) = text.split_once('-') else {
            let block = lenient_cidr(text.trim()).ok_or(ParseError::Pool)?;
            return Ok(Self {
                first: block.addr().into(),
                last: block.broadcast().into(),
            });
        };
        let first: Address = first.trim().parse().map_err(|_| ParseError::Pool)?;
        let last: Address = last.trim().parse().map_err(|_| ParseError::Pool)?;
        if first.ip().is_ipv4() != last.ip().is_ipv4() {
            return Err(ParseError::Mixed);
        }
        if first > last {
            return Err(ParseError::Reversed);
        }
        Ok(Self { first, last })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pool_may_have_leading_zeros_in_its_length() {
        assert_eq!(
            "10.0.0.0/08".parse::<Pool>().unwrap(),
            "10.0.0.0/8".parse().unwrap()
        );
        assert_eq!(strict_cidr("10.0.0.0/08"), Err(ParseError::Cidr));
        for text in ["010.0.0.0/8", "10.0.0.0/+8", "10.0.0.0/33", "10.0.0.0"] {
            assert_eq!(text.parse::<Pool>(), Err(ParseError::Pool), "{text}");
        }
    }
}
