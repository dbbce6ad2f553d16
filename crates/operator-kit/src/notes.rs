//! What a pass has to say beside its outcome.

use std::fmt::Display;

/// Becomes the conditions `IgnoredFields` and `Remarks`, each with an Event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    pub ignored: Vec<String>,
    pub remarks: Vec<String>,
}

impl Notes {
    /// Says that a field has no effect. If that would be unsafe, stall instead.
    pub fn ignore(&mut self, field: impl Display, why: impl Display) {
        self.ignored.push(format!("{field} has no effect: {why}."));
    }

    /// Says, in a full sentence, that something took effect in a way that the user may not expect.
    pub fn remark(&mut self, sentence: impl Into<String>) {
        self.remarks.push(sentence.into());
    }
}
