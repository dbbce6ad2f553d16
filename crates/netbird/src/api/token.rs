//! The API token, and text that must not be shown.

use super::{Error, PREFIX_LENGTH};
use std::{fmt, fs::File, io::Read, path::PathBuf};

const LONGEST_TOKEN: u64 = 4096;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credential(String);

impl Credential {
    pub fn new(text: &str) -> Self {
        Self(text.trim_start_matches('\u{feff}').trim().to_owned())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn prefix(&self) -> String {
        self.0.chars().take(PREFIX_LENGTH).collect()
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

#[derive(Debug)]
pub enum TokenSource {
    Fixed(Credential),
    /// Read for each call, so that a new token counts at once.
    File(PathBuf),
}

impl TokenSource {
    pub(super) fn read(&self) -> Result<Credential, Error> {
        let (token, place) = match self {
            Self::Fixed(token) => (token.clone(), "NB_API_KEY".to_owned()),
            Self::File(path) => {
                let mut text = String::new();
                let read =
                    File::open(path).and_then(|file| file.take(LONGEST_TOKEN).read_to_string(&mut text));
                read.map_err(|error| Error::NoToken(format!("{}: {}", path.display(), error.kind())))?;
                (Credential::new(&text), path.display().to_string())
            }
        };
        match token.reveal() {
            "" => Err(Error::NoToken(format!("{place} is empty"))),
            text if text.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token),
            _ => Err(Error::NoToken(format!("{place} holds more than one word"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_afresh_and_trimmed() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let source = TokenSource::File(file.path().to_owned());
        let read = |content: &str| {
            std::fs::write(file.path(), content).unwrap();
            source.read().map(|token| token.0).map_err(|error| error.to_string())
        };
        assert_eq!(read("nbp_a\n").unwrap(), "nbp_a");
        assert_eq!(read("\u{feff} nbp_b\r\n").unwrap(), "nbp_b");
        assert!(read("\n").unwrap_err().ends_with("is empty"));
        assert!(read("nbp_a\r\nX-Header: b").unwrap_err().ends_with("more than one word"));
    }
}
