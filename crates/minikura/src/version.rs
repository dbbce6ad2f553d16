//! Versions of the game, and the Java that each needs.

use crd_types::minikura::JarType;

/// Such as 1.21.4 or 26.1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32, pub u32);

pub const FIRST_WITH_PING: Release = Release(1, 7, 0);
pub const FIRST_WITH_MODERN_FORWARDING: Release = Release(1, 13, 0);
pub const NEWEST_JAVA: u8 = 25;

impl Release {
    /// A pre-release counts as its release. `None` for `LATEST` and weekly snapshots.
    pub fn parse(text: &str) -> Option<Self> {
        let numbers = text.trim().split(['-', ' ']).next()?.split('.').map(|number| number.parse().ok());
        match numbers.collect::<Option<Vec<_>>>()?[..] {
            [major, minor] => Some(Self(major, minor, 0)),
            [major, minor, patch] => Some(Self(major, minor, patch)),
            _ => None,
        }
    }
}

/// Whether the image would look for a newer one at each start.
pub fn is_floating(version: &str) -> bool {
    ["", "LATEST", "SNAPSHOT"].contains(&&*version.trim().to_uppercase())
}

pub fn is_paper(jar: JarType) -> bool {
    matches!(jar, JarType::Paper | JarType::Purpur | JarType::Folia)
}

pub fn java_for(version: &str, jar: Option<JarType>) -> u8 {
    let of_snapshot = || match version.split_once('w')?.0.parse::<u8>().ok()? {
        ..=20 => Some(Release(1, 16, 0)),
        21..=23 => Some(Release(1, 19, 0)),
        _ => Some(Release(1, 21, 0)),
    };
    let Some(release) = Release::parse(version).or_else(of_snapshot) else { return NEWEST_JAVA };
    let is_paper = jar.is_some_and(is_paper);
    match release {
        Release(1, 12..=15, _) | Release(1, 16, ..=4) if is_paper => 11,
        Release(1, 16, _) if is_paper => 16,
        Release(1, ..=16, _) => 8,
        Release(1, 17..=19, _) => 17,
        Release(1, 20, ..=4) if jar == Some(JarType::Forge) => 17,
        Release(1, ..) => 21,
        _ => NEWEST_JAVA,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use JarType::*;

    #[test]
    fn each_version_gets_its_java() {
        for (version, jar, java) in [
            ("1.8.8", Paper, 8),
            ("1.12.2", Paper, 11),
            ("1.12.2", Forge, 8),
            ("1.16.4", Purpur, 11),
            ("1.16.5", Paper, 16),
            ("1.16.5", Vanilla, 8),
            ("1.17", Vanilla, 17),
            ("1.19.4", Folia, 17),
            ("1.20.1", Forge, 17),
            ("1.20.4", Paper, 21),
            ("1.21.11-rc1", Fabric, 21),
            ("24w14a", Vanilla, 21),
            ("26.1", Paper, 25),
            ("LATEST", Vanilla, 25),
        ] {
            assert_eq!(java_for(version, Some(jar)), java, "{version} {jar:?}");
        }
    }
}
