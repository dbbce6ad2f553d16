//! Whether the operator made a user. Only then may it delete one.

use crate::api::User;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Covers a pass, and a difference between the operator's clock and the server's.
const CREATION_WINDOW: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub server: String,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// There was no such user then, and the operator was about to ask for one.
    Creating {
        since: Timestamp,
    },
    /// Another database gives the same number to somebody else, so the time counts too, in seconds.
    Created {
        id: String,
        at: i64,
    },
    Other,
}

impl Origin {
    pub fn of(user: &User) -> Self {
        Self::Created { id: user.id.clone(), at: user.created_at.as_second() }
    }

    pub fn covers(&self, user: &User) -> bool {
        match self {
            Self::Creating { since } => user.created_at.duration_since(*since).abs() < CREATION_WINDOW,
            Self::Created { .. } => *self == Self::of(user),
            Self::Other => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn user(id: &str, time: &str) -> User {
        serde_json::from_value(json!({"id": id, "name": "a", "createdAt": format!("2026-01-01T{time}Z")}))
            .unwrap()
    }

    #[test]
    fn a_stored_record_covers_only_the_user_that_it_was_written_for() {
        for stored in [
            json!({"created": {"id": "7", "at": 1767268800}}),
            json!({"creating": {"since": "2026-01-01T12:00:01Z"}}),
        ] {
            let origin: Origin = serde_json::from_value(stored).unwrap();
            assert!(origin.covers(&user("7", "12:00:00.5")));
            assert!(!origin.covers(&user("7", "12:05:00")) && !origin.covers(&user("7", "11:55:00")));
        }
        assert!(!Origin::of(&user("7", "12:00:00")).covers(&user("8", "12:00:00")));
    }
}
