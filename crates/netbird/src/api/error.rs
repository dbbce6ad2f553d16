//! How a call can fail. No variant holds a credential, or the text of a reply that is not NetBird's.

use serde::Deserialize;

const MESSAGE_LIMIT: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("there is no API token: {0}")]
    NoToken(String),
    #[error("NetBird rejects the API token ({0})")]
    Unauthorized(String),
    #[error("NetBird does not let the API token's user do that ({0})")]
    Forbidden(String),
    /// NetBird itself says so.
    #[error("{0}")]
    NotFound(String),
    #[error("NetBird is limiting the rate of calls")]
    RateLimited,
    #[error("{message} ({code})")]
    Refused { code: u16, message: String },
    #[error("NetBird failed with {message} ({code})")]
    Broken { code: u16, message: String },
    /// Such as a proxy's error page, or the dashboard.
    #[error("the reply ({code}) is not from NetBird's API")]
    Foreign { code: u16 },
    #[error("{0}")]
    Unreachable(String),
}

#[derive(Deserialize)]
struct Complaint {
    code: u16,
    message: String,
}

impl Error {
    pub(super) fn of_reply(code: u16, body: &[u8], token: &str) -> Self {
        let complaint =
            serde_json::from_slice::<Complaint>(body).ok().filter(|complaint| complaint.code == code);
        let Some(Complaint { message, .. }) = complaint else { return Self::Foreign { code } };
        // NetBird lower-cases what it quotes.
        let message = message.replace(token, "***").replace(&token.to_lowercase(), "***");
        let message = message.chars().take(MESSAGE_LIMIT).collect();
        match code {
            401 => Self::Unauthorized(message),
            403 => Self::Forbidden(message),
            404 => Self::NotFound(message),
            400..500 => Self::Refused { code, message },
            _ => Self::Broken { code, message },
        }
    }

    /// Whether a write that ended so may have taken effect, or met something that we do not know of.
    pub(super) fn may_have_written(&self) -> bool {
        !matches!(self, Self::NoToken(_) | Self::Unauthorized(_) | Self::Forbidden(_) | Self::RateLimited)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_netbird_can_say_that_something_is_gone() {
        let of = |body: &str| Error::of_reply(404, body.as_bytes(), "nbp_A");
        assert_eq!(of(r#"{"code": 404, "message": "gone"}"#), Error::NotFound("gone".to_owned()));
        for body in
            ["<html>404</html>", "", r#"{"message": "no Route matched"}"#, r#"{"code": 5, "message": "x"}"#]
        {
            assert_eq!(of(body), Error::Foreign { code: 404 }, "{body}");
        }
    }

    #[test]
    fn a_quoted_token_is_masked() {
        let error = Error::of_reply(401, br#"{"code": 401, "message": "nbp_AB or nbp_ab"}"#, "nbp_AB");
        assert_eq!(error, Error::Unauthorized("*** or ***".to_owned()));
    }
}
