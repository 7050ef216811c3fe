//! Which addresses belong to the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Where clouds hand a machine its credentials.
const METADATA: [IpAddr; 7] = [
    IpAddr::V4(Ipv4Addr::new(169, 254, 169, 254)),
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 2)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// Why an address is not a public one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum NonPublic {
    #[strum(to_string = "a loopback address")]
    Loopback,
    #[strum(to_string = "an address of this computer")]
    Own,
    /// Carrier-grade NAT's range too, which VPNs use.
    #[strum(to_string = "a private address")]
    Private,
    #[strum(to_string = "a link-local address")]
    LinkLocal,
    #[strum(to_string = "a cloud's metadata address")]
    Metadata,
    /// Mapped, NAT64, 6to4, Teredo and the like, any of which can stand for a private address.
    #[strum(to_string = "an IPv4 address inside an IPv6 one")]
    Ipv4InsideIpv6,
    /// Unspecified, multicast, broadcast or unassigned.
    #[strum(to_string = "a reserved address")]
    Reserved,
}

impl NonPublic {
    /// None for a public address. `own` are those of this computer's interfaces.
    pub fn of(address: IpAddr, own: &[IpAddr]) -> Option<Self> {
        if METADATA.contains(&address) {
            return Some(Self::Metadata);
        }
        let by_range = match address {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        };
        // On a local network, IPv6 addresses are global ones that share their first half.
        let is_neighbour = |own: &IpAddr| match (own, address) {
            (IpAddr::V6(own), IpAddr::V6(other)) => own.segments()[..4] == other.segments()[..4],
            _ => false,
        };
        by_range
            .or(own.contains(&address).then_some(Self::Own))
            .or(own.iter().any(is_neighbour).then_some(Self::Private))
    }

    fn of_v4(address: Ipv4Addr) -> Option<Self> {
        match address.octets() {
            [127, ..] => Some(Self::Loopback),
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Some(Self::Private),
            [100, 64..=127, ..] | [198, 18..=19, ..] => Some(Self::Private),
            [169, 254, ..] => Some(Self::LinkLocal),
            [0, ..] | [192, 0, 0, _] | [192, 88, 99, _] | [224..=255, ..] => Some(Self::Reserved),
            _ => None,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Option<Self> {
        match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 0] => Some(Self::Reserved),
            [0, 0, 0, 0, 0, 0, 0, 1] => Some(Self::Loopback),
            // Compatible, mapped and translated; NAT64; 6to4; Teredo; ISATAP.
            [0, 0, 0, 0, ..]
            | [0x64, 0xff9b, ..]
            | [0x2002, ..]
            | [0x2001, 0, ..]
            | [_, _, _, _, 0 | 0x200, 0x5efe, _, _] => Some(Self::Ipv4InsideIpv6),
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Some(Self::Private),
            [0xfe80..=0xfebf, ..] => Some(Self::LinkLocal),
            [0x2000..=0x3fff, ..] => None,
            _ => Some(Self::Reserved),
        }
    }
}
