//! Which Headscale release to run, and from which image.

use super::{claim::Data, refusal::Refusal};
use crate::version::{SUPPORTED_MINORS, Version};
use crd_types::headscale::ServerSpec;
use operator_kit::{
    Notes, Problem,
    decode::{InvalidField, given},
};

const OFFICIAL_IMAGE: &str = "headscale/headscale";

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Release {
    pub version: Version,
    pub image: String,
}

impl Release {
    /// Any release, from the repository of the spec's image.
    pub fn like(spec: &ServerSpec, version: &Version) -> Self {
        let image = given(spec.image.as_ref()).unwrap_or(OFFICIAL_IMAGE);
        let last_part = image.rfind('/').map_or(0, |slash| slash + 1);
        let end = image[last_part..].find([':', '@']).map_or(image.len(), |suffix| last_part + suffix);
        Self { version: version.clone(), image: format!("{}:{version}", &image[..end]) }
    }
}

pub fn choose(spec: &ServerSpec, data: &Data, notes: &mut Notes) -> Result<Release, Problem> {
    let image = given(spec.image.as_ref()).unwrap_or(OFFICIAL_IMAGE);
    let last_part = image.rsplit('/').next().unwrap_or_default();
    let is_complete = last_part.contains([':', '@']);
    let tag = last_part.split('@').next().and_then(|name| name.split_once(':')).map(|(_, tag)| tag);
    let tagged = tag.and_then(Version::parse);
    if tag.is_some_and(is_floating) && !image.contains('@') {
        let why = "a floating tag could upgrade the database at any restart; use a release's tag or a digest";
        return Err(InvalidField::new("spec.image", why).into());
    }

    let asked = match given(spec.version.as_ref()) {
        Some(floating) if is_floating(floating) => {
            notes.remark(format!(
                "spec.version {floating} is taken as unset: the release is pinned and never floats."
            ));
            None
        }
        Some(text) => Some(
            Version::parse(text)
                .ok_or_else(|| InvalidField::new("spec.version", "expected a release such as 0.29.2"))?,
        ),
        None => None,
    };
    if asked.as_ref().zip(tagged.as_ref()).is_some_and(|(asked, tagged)| asked != tagged) {
        notes.ignore("spec.version", "the tag in spec.image names the release");
    }
    let version = match (asked, tagged, data) {
        (Some(asked), Some(tagged), _) if asked.minor() != tagged.minor() => {
            return Err(InvalidField::new(
                "spec.image",
                format!("its tag is {tagged}, but spec.version is {asked}"),
            )
            .into());
        }
        (_, Some(version), _) | (Some(version), None, _) => version,
        _ if is_complete => {
            return Err(InvalidField::new("spec.version", "must say which release spec.image holds").into());
        }
        (.., Data::Used(version) | Data::Unused(version)) => version.clone(),
        (.., Data::None) => Version::newest(),
        (.., Data::Unknown) => return Err(Refusal::VersionUnknown.into()),
    };
    check(&version, data)?;
    Ok(if is_complete { Release { version, image: image.to_owned() } } else { Release::like(spec, &version) })
}

fn is_floating(tag: &str) -> bool {
    ["latest", "stable"].contains(&tag.trim_end_matches("-debug"))
}

/// Releases before 0.29 do not check this themselves, and damage the database instead.
fn check(wanted: &Version, data: &Data) -> Result<(), Refusal> {
    let minor = wanted.minor();
    match data {
        _ if minor < *SUPPORTED_MINORS.start() => Err(Refusal::VersionTooOld(wanted.clone())),
        _ if minor > *SUPPORTED_MINORS.end() => Err(Refusal::VersionTooNew(wanted.clone())),
        Data::Used(ran) if ran.minor() < *SUPPORTED_MINORS.start() => Err(Refusal::DataTooOld(ran.clone())),
        Data::Used(ran) if minor < ran.minor() => {
            Err(Refusal::DowngradeRefused { ran: ran.clone(), wanted: wanted.clone() })
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_on_the_way_come_from_the_same_repository() {
        for image in
            ["m:5000/a/hs", "m:5000/a/hs:v0.29.2", "m:5000/a/hs@sha256:ab", "m:5000/a/hs:0.29.2@sha256:ab"]
        {
            let spec = ServerSpec { image: Some(image.into()), ..ServerSpec::default() };
            assert_eq!(Release::like(&spec, &Version::newest_of(28)).image, "m:5000/a/hs:0.28.0");
        }
    }

    #[test]
    fn the_release_follows_the_spec_then_the_data_and_never_goes_back() {
        let used = |version| Data::Used(Version::parse(version).unwrap());
        let unused = |version| Data::Unused(Version::parse(version).unwrap());
        for (version, image, data, expected) in [
            ("", "", Data::None, "headscale/headscale:0.29.2"),
            ("", "", unused("0.27.1"), "headscale/headscale:0.27.1"),
            ("latest", "", used("0.27.1"), "headscale/headscale:0.27.1"),
            ("v0.28.0", "", used("0.27.1"), "headscale/headscale:0.28.0"),
            ("0.27.0", "", used("0.27.1"), "headscale/headscale:0.27.0"),
            ("0.23", "", unused("0.29.2"), "headscale/headscale:0.23.0"),
            ("0.28", "mirror:5000/hs", Data::Unknown, "mirror:5000/hs:0.28.0"),
            ("", "hs:v0.28.0@sha256:ab", used("0.28.0"), "hs:v0.28.0@sha256:ab"),
            ("0.28.0", "hs@sha256:ab", Data::None, "hs@sha256:ab"),
            ("", "hs:0.29.2", used("0.27.1"), "hs:0.29.2"),
            ("0.23.0", "", used("0.22.3"), "DataTooOld"),
            ("0.28.0", "", used("0.29.2"), "DowngradeRefused"),
            ("0.15.0", "", Data::None, "VersionTooOld"),
            ("0.30.0", "", Data::None, "VersionTooNew"),
            ("1.0.0", "", Data::None, "VersionTooNew"),
            ("", "", Data::Unknown, "VersionUnknown"),
            ("", "hs:custom", Data::None, "InvalidSpec"),
            ("0.29.2", "hs:latest", Data::None, "InvalidSpec"),
            ("0.29.2", "hs:0.28.0", Data::None, "InvalidSpec"),
            ("newest", "", Data::None, "InvalidSpec"),
        ] {
            let spec = ServerSpec {
                version: Some(version.into()),
                image: Some(image.into()),
                ..ServerSpec::default()
            };
            let outcome = match choose(&spec, &data, &mut Notes::default()) {
                Ok(release) => release.image,
                Err(Problem::Stalled(cause)) => cause.reason.to_owned(),
                Err(other) => panic!("{other}"),
            };
            assert_eq!(outcome, expected, "{version:?} {image:?} {data:?}");
        }
    }
}
