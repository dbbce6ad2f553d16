//! Headscale's release numbers.

use std::{fmt, ops::RangeInclusive};

/// Today's Tailscale clients cannot use anything older.
pub const SUPPORTED_MINORS: RangeInclusive<u64> = 23..=29;
/// The newest known patch of each supported minor.
const PATCHES: [u64; 7] = [0, 3, 1, 1, 1, 0, 2];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Version(semver::Version);

impl Version {
    pub fn newest() -> Self {
        Self::newest_of(*SUPPORTED_MINORS.end())
    }

    pub fn newest_of(minor: u64) -> Self {
        let patch =
            SUPPORTED_MINORS.zip(PATCHES).find_map(|(known, patch)| (known == minor).then_some(patch));
        Self(semver::Version::new(0, minor, patch.unwrap_or(0)))
    }

    /// Reads an image tag: `0.29.2`, `v0.29.2`, `0.29.2-debug`, or `0.29` for its newest known patch.
    pub fn parse(tag: &str) -> Option<Self> {
        let number = tag.trim().trim_start_matches('v');
        match number.strip_prefix("0.").and_then(|minor| minor.parse().ok()) {
            Some(minor) => Some(Self::newest_of(minor)),
            None => semver::Version::parse(number).ok().filter(|version| version.build.is_empty()).map(Self),
        }
    }

    /// Any 1.x counts as later than every 0.x.
    pub fn minor(&self) -> u64 {
        if self.0.major == 0 { self.0.minor } else { u64::MAX }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_read_as_people_write_them() {
        for (tag, version) in [
            ("v0.29.2", "0.29.2"),
            (" 0.28.0\n", "0.28.0"),
            ("0.26", "0.26.1"),
            ("0.29.2-debug", "0.29.2-debug"),
        ] {
            assert_eq!(Version::parse(tag).unwrap().to_string(), version);
        }
        for tag in ["latest", "0", "0.29.x", "0.29.2+a", "0.29.2@sha256:0"] {
            assert_eq!(Version::parse(tag), None, "{tag}");
        }
    }
}
